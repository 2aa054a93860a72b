// Attention whose scores never exist whole. Queries, keys, values and results have their positions
// along the rows, and their heads side by side in the channels. The queries come scaled.
#pragma once

#include <optional>

#include "graph/ops/activation.h"
#include "graph/parts.h"

namespace ooc {

/// Query i attends to key j only if j - i lies in [least, most].
struct Band {
  static constexpr int kOpen = 1 << 29;
  int least = -kOpen;
  int most = kOpen;

  [[nodiscard]] constexpr bool allows(int query, int key) const {
    return least <= key - query && key - query <= most;
  }
  /// The keys that any of these queries attends to.
  [[nodiscard]] constexpr Range keys_of(Range queries) const {
    return {queries.begin + least, queries.end + most};
  }
  [[nodiscard]] constexpr bool allows_all(Range queries, Range keys) const {
    return allows(queries.begin, keys.end - 1) && allows(queries.end - 1, keys.begin);
  }
  [[nodiscard]] constexpr Band within(Band other) const {
    return {std::max(least, other.least), std::min(most, other.most)};
  }
  friend constexpr bool operator==(Band, Band) = default;
};

/// (scores) -> the same, with minus infinity outside the band. Keys are along the channels.
struct KeepBand final : ElementwiseOp<KeepBand> {
  static constexpr std::string_view kName = "keep_band";
  explicit KeepBand(Band band) : band(band) {}

  Band band;
};

struct AttentionForm {
  int key_heads = 1;
  int group = 1;  ///< The consecutive heads of queries that share one of keys.
  Band band;
  /// A mask is added to the scores. It has the heads along d, and the keys along the channels. It
  /// broadcasts along any axis.
  bool has_mask = false;
  /// On the probabilities, whose axes are those of `scores`.
  std::optional<Dropout> dropout;

  [[nodiscard]] Shape scores(int samples, int queries, int keys) const {
    return {.n = samples, .h = queries, .c = keys, .d = group, .v = key_heads};
  }
};

/// Forward:  (q, k, v, mask) -> (y, largest, sum)
/// Backward: (q, k, v, mask, y, largest, sum, dy) -> (dq, dk, dv, dmask)
///
/// The mask and its gradient are optional. `largest` and `sum` are the softmax's, with a channel
/// for each head. A query that attends to no key gives zeros. The channel loop runs over the heads
/// of keys, and the depth loop over the keys.
struct Attention final : NamedOp<Attention> {
  static constexpr std::string_view kName = "attention";
  enum class Pass { forward, backward, backward_with_mask };
  enum class Part { q, k, v, mask, y, largest, sum, dy, dq, dk, dv, dmask };
  Attention(Pass pass, const AttentionForm& form) : pass(pass), form(form), keep_band(form.band) {}

  /// Among the operands.
  [[nodiscard]] std::size_t position(Part part) const {
    return static_cast<std::size_t>(part) - (part > Part::mask && !form.has_mask ? 1 : 0);
  }
  [[nodiscard]] Part part_at(std::size_t operand) const {
    return static_cast<Part>(operand + (operand >= position(Part::mask) && !form.has_mask ? 1 : 0));
  }

  [[nodiscard]] Traits traits() const override {
    return {.adjacent_channels = true, .sparse = true, .has_parts = true};
  }
  [[nodiscard]] LoopNest loops(Shapes shapes) const override;
  [[nodiscard]] Range needed(Shapes shapes, const Work& work, int loop) const override;
  [[nodiscard]] Box region(Shapes shapes, std::size_t operand, const Work& work) const override;
  [[nodiscard]] bool allows_rounding(std::size_t output) const override {
    return output < (pass == Pass::forward ? 1 : 3);
  }
  [[nodiscard]] double flops(Regions regions) const override;
  void run_parts(Parts& parts) const override;
  void differentiate(Backward& backward) const override;

  /// The scores of a piece of work, in the axes of `AttentionForm::scores`.
  [[nodiscard]] Box scores_of(const Box& q, const Box& k, const Box& sum) const;
  /// An operand with the heads of keys along v, and their groups along d.
  [[nodiscard]] static Place by_heads(Part part, const Place& place, const Box& scores);

  Pass pass;
  AttentionForm form;
  KeepBand keep_band;
};

/// (x, cos, sin) -> y, the rotary embedding. In each head, channel i of the first half and channel
/// i of the second are turned together. `cos` and `sin` have the channels of one head, and get no
/// gradient. The channel loop runs over the heads.
struct Rotary final : NamedOp<Rotary> {
  static constexpr std::string_view kName = "rotary";
  explicit Rotary(bool is_transposed) : is_transposed(is_transposed) {}

  [[nodiscard]] Traits traits() const override { return {.adjacent_channels = true}; }
  [[nodiscard]] bool allows_rounding(std::size_t /*output*/) const override { return true; }
  [[nodiscard]] LoopNest loops(Shapes shapes) const override;
  [[nodiscard]] Box region(Shapes shapes, std::size_t operand, const Work& work) const override;
  void differentiate(Backward& backward) const override;

  bool is_transposed;
};

}  // namespace ooc
