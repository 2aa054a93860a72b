#include <fmt/format.h>

#include "graph/ops/routing.h"
#include "graph/ops/slicing.h"
#include "model/layers/registry.h"

namespace ooc {
namespace {

Value build_concat(Builder& layer) {
  const Value& first = layer.inputs().front();
  Shape shape = first.shape;
  shape.c = 0;
  std::vector<TensorId> parts;
  std::vector<int> first_channels;
  for (const Value& part : layer.inputs()) {
    if (part.rank() != first.rank() || part.shape.with_channels(shape.c) != shape) {
      layer.fields().fail(fmt::format(
          "cannot join {} and {}: only the channels may differ. {}", first.describe(),
          part.describe(),
          part.rank() != first.rank()
              ? "Flatten the image before this concat."
              : "Before this concat, pad the convolutions to keep their size, and choose an image "
                "size that every pooling layer divides evenly."));
    }
    parts.push_back(part.id);
    first_channels.push_back(shape.c);
    shape.c = layer.dimension(std::int64_t{shape.c} + part.shape.c);
  }
  return layer.result(Concat(first_channels), parts, shape);
}

}  // namespace

std::vector<LayerDefinition> routing_layers() {
  return {{"concat", {}, build_concat},
          in_any_arrangement({"identity", {}, [](Builder& layer) { return layer.input(); }})};
}

}  // namespace ooc
