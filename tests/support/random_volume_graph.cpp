// Random graphs of layers with windows, on volumes and sequences.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/random.h"
#include "base/text.h"
#include "tests/support/graphs.h"

namespace ooc::test {
namespace {

/// Tracks shapes by PyTorch's rules, so a wrong shape rule fails to load.
class VolumeGenerator {
 public:
  VolumeGenerator(std::uint64_t seed, bool smooth)
      : random_(Random(seed).fork("volumes")), smooth_(smooth), sizes_(seed % 4 == 3 ? 1 : 3) {}

  GraphText generate() {
    for (std::int64_t& size : sizes_) size = between(3, sizes_.size() == 1 ? 300 : 11);
    GraphText graph{sizes_};
    graph.image.insert(graph.image.begin(), channels_ = between(1, 4));
    add_convolution();
    for (int count = between(2, 4); count > 0; --count) {
      constexpr std::array kKinds{
          &VolumeGenerator::add_convolution, &VolumeGenerator::add_transposed,
          &VolumeGenerator::add_pool,        &VolumeGenerator::add_resize,
          &VolumeGenerator::add_pad,         &VolumeGenerator::add_norm};
      (this->*kKinds[between(0, kKinds.size() - 1)])();
    }
    add(fmt::format(R"("op": "conv{}d", "out_channels": 3, "kernel_size": 1)", sizes_.size()));
    graph.mask = sizes_;
    if (chance()) graph.other_loss = R"({"op": "dice", "target": "mask"})";
    graph.layers = fmt::format("{}", fmt::join(layers_, ",\n"));
    return graph;
  }

 private:
  int between(int least, std::int64_t most) {
    return least + static_cast<int>(random_.bits(draws_++) % (most - least + 1));
  }
  bool chance() { return between(0, 1) == 1; }
  void add(const std::string& keys) { layers_.push_back("{" + keys + "}"); }

  /// `draw(size)` changes the size, and gives that axis's value for each of the keys.
  template <class Draw>
  std::string by_axis(const std::vector<std::string>& keys, const Draw& draw) {
    std::vector<Dims> lists(keys.size());
    for (std::int64_t& size : sizes_) {
      for (std::size_t key = 0; const std::int64_t value : draw(size))
        lists[key++].push_back(value);
    }
    std::string text;
    for (std::size_t key = 0; key < keys.size(); ++key)
      text += fmt::format(R"(, "{}": {})", keys[key], describe_dims(lists[key]));
    return text;
  }

  void add_filter(const char* kind, const std::string& windows) {
    const int groups = channels_ % 2 == 0 && chance() ? 2 : 1;
    channels_ = groups * between(1, 6);
    add(fmt::format(R"("op": "{}{}d", "out_channels": {}, "groups": {}{})", kind, sizes_.size(),
                    channels_, groups, windows));
    add(R"("op": "tanh")");
  }

  void add_convolution() {
    add_filter("conv",
               by_axis({"kernel_size", "stride", "dilation", "padding"}, [&](std::int64_t& size) {
                 const std::int64_t kernel = between(1, 3);
                 const int stride = between(1, size > 5 ? 3 : 1);
                 const int dilation = between(1, 2);
                 const std::int64_t span = (kernel - 1) * dilation + 1;
                 const std::int64_t padding = between(size < span + 2 ? 2 : 0, 3);
                 size = (size + 2 * padding - span) / stride + 1;
                 return Dims{kernel, stride, dilation, padding};
               }));
  }

  void add_transposed() {
    add_filter(
        "conv_transpose",
        by_axis({"kernel_size", "stride", "padding", "output_padding"}, [&](std::int64_t& size) {
          const int kernel = between(1, 3);
          const int stride = between(1, size < 7 || size > 30 ? 2 : 1);
          const std::int64_t padding = between(0, size > 3 ? 1 : 0);
          const int extra = between(0, stride - 1);
          size = (size - 1) * stride + kernel - 2 * padding + extra;
          return Dims{kernel, stride, padding, extra};
        }));
  }

  void add_pool() {
    const bool averages = smooth_ || chance();
    const std::string windows =
        by_axis({"kernel_size", "stride", "padding"}, [&](std::int64_t& size) {
          const int kernel = between(1, std::min<std::int64_t>(size, 3));
          const int stride = between(1, size > 4 ? 2 : 1);
          const std::int64_t padding = between(0, kernel / 2);
          size = (size + 2 * padding - kernel) / stride + 1;
          return Dims{kernel, stride, padding};
        });
    add(fmt::format(R"("op": "{}_pool{}d"{}{})", averages ? "avg" : "max", sizes_.size(), windows,
                    averages && chance() ? R"(, "count_include_pad": false)" : ""));
  }

  void add_resize() {
    const std::array modes{R"("nearest")", R"("trilinear")", R"("linear", "align_corners": true)"};
    const std::string size = by_axis({"size"}, [&](std::int64_t& one) {
      return Dims{one = between(2, sizes_.size() == 1 ? 400 : 13)};
    });
    add(fmt::format(R"("op": "upsample", "mode": {}{})", modes.at(between(0, 2)), size));
  }

  void add_pad() {
    const int mode = between(0, 2);
    Dims pad;
    for (std::int64_t& size : sizes_) {
      const int least = mode == 0 && size > 3 ? -1 : 0;
      const std::int64_t most = std::min<std::int64_t>(size - 1, 2);
      pad.insert(pad.begin(), {between(least, most), between(least, most)});
      size += pad[0] + pad[1];
    }
    add(fmt::format(
        R"("op": "pad", "pad": {}, "mode": {})", describe_dims(pad),
        std::array{R"("constant", "value": 0.5)", R"("reflect")", R"("replicate")"}.at(mode)));
  }

  void add_norm() {
    if (std::ranges::max(sizes_) < 4) return;
    const std::string trunk = std::to_string(layers_.size() - 1);
    add(fmt::format(R"("op": "{}_norm", "eps": 0.1, "affine": true)",
                    chance() ? "batch" : "instance"));
    add(smooth_ ? R"("op": "gelu")" : R"("op": "leaky_relu")");
    if (chance()) return add_pool();
    add(fmt::format(R"("op": "concat", "inputs": ["{}", "{}"])", trunk, layers_.size() - 1));
    channels_ *= 2;
  }

  Random random_;
  bool smooth_;
  std::uint64_t draws_ = 0;
  std::vector<std::string> layers_;
  int channels_ = 1;
  Dims sizes_;
};

}  // namespace

GraphText random_volume_graph(std::uint64_t seed, bool smooth) {
  return VolumeGenerator(seed, smooth).generate();
}

}  // namespace ooc::test
