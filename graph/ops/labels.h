// What the losses on class labels share. Labels are of type i32. One that is no class, or that
// equals `ignored`, contributes nothing.
#pragma once

namespace ooc {

/// The default for "ignore_index".
inline constexpr int kVoidLabel = 255;

struct LabelRule {
  int classes = 0;
  int ignored = -1;

  [[nodiscard]] constexpr bool counts(int label) const {
    return label >= 0 && label < classes && label != ignored;
  }
};

}  // namespace ooc
