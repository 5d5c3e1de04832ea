// The quickest way to answer many queries of search.h on a CPU.
#pragma once

#include "fit/interleaved.h"
#include "fit/packets.h"
#include "fit/widest.h"

namespace fitmesh::fit {

// The queries lie close together in `order`, if one is given.
FITMESH_OUT_OF_LINE inline void search_on_cpu(const Nearest& search, int64_t count, int threads, const int32_t* order = nullptr) {
  constexpr int kBatch = NearestTriangles::kBatch;
  if (search.tree.corners == 3) return for_each((count + kBatch - 1) / kBatch, 8, threads, NearestTriangles{search, count});
  if (search.tree.levels > 1) return for_each((count + kSlots - 1) / kSlots, 64, threads, NearestPoints{search, count, order});
  for_each(count, 512, threads, search);
}

}  // namespace fitmesh::fit
