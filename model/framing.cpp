#include "model/framing.h"

#include <algorithm>
#include <cstdlib>
#include <set>
#include <utility>

#include "base/limits.h"
#include "ooc/error.h"

namespace ooc {
namespace {

/// Tries sizes along one axis, with the others as the graph has them.
class AxisSearch {
 public:
  AxisSearch(const Model& model, const Network& own, int Extent::*axis)
      : model_(model),
        own_(own),
        axis_(axis),
        own_size_(Extent::of(model.inputs.front().shape(1)).*axis),
        own_output_(Extent::of(own.output.shape).*axis) {}

  /// The margin, and the size that is kept.
  [[nodiscard]] std::optional<std::pair<int, int>> fit(std::int64_t size) const {
    if (size == own_size_) return {{0, own_output_}};
    const std::optional<Taken> far = next_taken(2 * own_size_);
    if (!far || far->output == own_output_) {
      // One value serves an image of any size that the layers take, but a picture does not.
      if (own_output_ == 1 && output_at(size)) return {{0, 1}};
      return {};
    }
    const bool is_proportional = far->output * own_size_ == far->size * own_output_;
    const std::optional<Taken> padded = next_taken(size, is_proportional);
    if (!padded) return {};
    const std::int64_t margin = padded->size - size;
    const std::int64_t output_of_margin =
        margin * (far->output - own_output_) / (far->size - own_size_);
    return {{margin, std::max<std::int64_t>(padded->output - output_of_margin, 1)}};
  }

 private:
  struct Taken {
    std::int64_t size = 0;
    std::int64_t output = 0;
  };

  /// The first size from `least` on that the layers take.
  [[nodiscard]] std::optional<Taken> next_taken(std::int64_t least,
                                                bool in_proportion = false) const {
    constexpr std::int64_t kLargestMargin = 1024;
    for (std::int64_t size = least; size < least + std::min(own_size_, kLargestMargin); ++size) {
      const std::optional<int> output = output_at(size);
      if (output &&
          (!in_proportion || std::abs(*output * own_size_ - size * own_output_) < own_size_)) {
        return Taken{size, *output};
      }
    }
    return {};
  }

  [[nodiscard]] std::optional<int> output_at(std::int64_t size) const {
    if (size > limits::kDimension) return {};
    Extent image = Extent::of(model_.inputs.front().shape(1));
    image.*axis_ = static_cast<int>(size);
    try {
      const Network network = build_prediction(resized(model_, image), 1);
      if (!std::ranges::equal(network.state, own_.state, {}, &StateSpec::dims, &StateSpec::dims)) {
        return {};
      }
      return Extent::of(network.output.shape).*axis_;
    } catch (const InputError&) {
      return {};
    }
  }

  const Model& model_;
  const Network& own_;
  int Extent::*axis_;
  std::int64_t own_size_;
  std::int64_t own_output_;
};

}  // namespace

Model without_targets(Model model) {
  std::set<std::string> read;
  for (const LayerSpec& layer : model.layers) read.insert(layer.inputs.begin(), layer.inputs.end());
  std::erase_if(model.inputs, [&](const InputSpec& input) { return !read.contains(input.name); });
  for (InputSpec& input : model.inputs) input.is_target = false;
  model.losses.clear();
  return model;
}

Model resized(Model model, Extent image) {
  for (InputSpec& input : model.inputs)
    input.dims = dims_of(image.with_channels(input.shape(1).c), standard_arrangement(input.rank()));
  if (model.file) model.layers = model.file->layers_for(model.inputs);
  return model;
}

std::optional<Framing> frame(const Model& model, Extent image) {
  const Network own = build_prediction(model, 1);
  Framing framing;
  for (const auto side : kSides) {
    const auto fit = AxisSearch(model, own, side).fit(image.*side);
    if (!fit) return {};
    framing.padded.*side = image.*side + fit->first;
    framing.kept.*side = fit->second;
  }
  return framing;
}

}  // namespace ooc
