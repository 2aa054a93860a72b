#pragma once

#include <optional>

namespace ooc {

#ifdef OOC_HAS_CUDA
/// The bytes that cudaMemcpy reads and writes in a second, within the current card.
std::optional<double> card_copy_rate();
#else
inline std::optional<double> card_copy_rate() { return {}; }
#endif

}  // namespace ooc
