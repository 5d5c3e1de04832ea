// CUDA launchers of search.h: one thread a node, or a query.
#include "common/launch.h"
#include "fit/search.h"

namespace fitmesh {

// The call's count is that of the tree's elements.
static void run(const std::string& kernel, const Call& call) {
  using namespace fit;
  Arguments arguments(call);
  const float* vertices = arguments.next<float>();
  const float* normals = arguments.next<float>();
  const int corners = int(arguments.size_of_next<int32_t>() / call.count);
  const int32_t* elements = arguments.next<int32_t>();
  Tree tree(vertices, normals, elements, nullptr, call.count, corners);
  tree.nodes = arguments.next<Node>(tree.first[tree.levels]);
  if (kernel == "refit") {
    for (int level = 0; level < tree.levels; ++level) launch(call, tree.size(level), Refit{tree, level});
    return;
  }
  if (kernel != "nearest" && kernel != "nearest_either_side") throw std::invalid_argument("no such kernel");
  const int64_t queries = arguments.size_of_next<Vec3>();
  launch(call, queries,
         Nearest{tree, arguments.next<Vec3>(queries), arguments.next<Vec3>(queries), arguments.next<float>(1),
                 kernel == "nearest_either_side", arguments.next<int32_t>(queries), arguments.next<Vec3>(queries),
                 arguments.next<Vec3>(queries), arguments.next<Vec3>(queries)});
}

}  // namespace fitmesh

FITMESH_ENTRY(fitmesh::run)
