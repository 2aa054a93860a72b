// Limits on input, far above real use. They keep sizes from overflowing and refusals quick.
#pragma once

#include "base/bytes.h"

namespace ooc::limits {

inline constexpr Bytes kJsonBytes = 4 * kMiB;
inline constexpr int kJsonDepth = 16;
inline constexpr int kLayers = 4096;
inline constexpr int kLayerInputs = 1024;
inline constexpr int kAllLayerInputs = 16384;
inline constexpr int kBatchesPerStep = 1 << 16;
inline constexpr int kDimension = 1 << 24;  // Also the largest label that a float holds exactly.
inline constexpr int kWindow = 1 << 10;     // Kernel size, stride, dilation and padding.
inline constexpr double kTensorElements = 0x1p40;
inline constexpr int kTiffPages = 1 << 16;
inline constexpr Bytes kTiffTileBytes = kGiB;
inline constexpr int kNiftiChannels = 256;  // Each is read through a descriptor of its own.
inline constexpr int kTracedOperations = 1 << 20;
inline constexpr int kTracedAxis = 1 << 30;

inline constexpr Bytes kOnnxBytes = 2 * kGiB - 1;  // Protobuf's own. External data has none.
inline constexpr int kOnnxNodes = 1 << 16;
inline constexpr int kOnnxRank = 8;
inline constexpr double kOnnxConstants = 0x1p25;  // Elements computed during an import.
inline constexpr int kOldestOpset = 9;
inline constexpr int kNewestOpset = 29;

}  // namespace ooc::limits
