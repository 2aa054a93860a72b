// Convolutions through cuDNN's graph API. Only the source file includes cudnn-frontend, which is
// slow to compile.
#pragma once

#include "kernels/cuda/cudnn_algorithm.h"

namespace ooc::kernels::cuda {

/// Whether to use it on a card, given as 86 for sm_86. Never in a build without cudnn-frontend.
bool uses_graph_api(int architecture);

/// Builds execution plans for the first `most` engines that fit. They overwrite their result:
/// cudnn-frontend cannot ask them to add to it. The handle must outlive them.
Offer offer_engines(cudnnHandle_t handle, const Problem& problem, Bytes workspace_bytes,
                    bool allow_tf32, std::size_t most);

}  // namespace ooc::kernels::cuda
