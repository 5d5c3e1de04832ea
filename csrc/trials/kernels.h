// The kernels that run many trials side by side. cpu.cpp and cuda.cu differ only in their launcher, whose
// run<Work>(jobs) makes a Work of each job and some room, and calls it with a team. All arrays are the host's.
#pragma once

#include <nanobind/stl/vector.h>

#include "common/bind.h"
#include "trials/icp.h"
#include "trials/score.h"

namespace fitmesh::fit {

template <class Work, class Job>
size_t room_for(const Job& job) {
  Room room;
  const Work counted(job, room);
  return room.used;
}

template <class Launcher, class Work>
void side_by_side(Launcher launcher, std::vector<typename Work::Job> jobs) {
  for (auto& job : jobs) admit("jobs", job, kHost), job.check();
  launcher.template run<Work>(jobs);
}

template <class Launcher>
void bind_trials(nb::module_& module) {
  bind(module, "icp", side_by_side<Launcher, Icp>, "jobs");
  bind(module, "score", side_by_side<Launcher, Score>, "jobs");
}

}  // namespace fitmesh::fit
