#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>
#include <numeric>

#include "base/random.h"
#include "base/text.h"
#include "tests/support/graphs.h"

namespace ooc::test {
namespace {

using Sizes = std::array<int, 2>;

std::string text(Sizes pair) { return fmt::format("[{}, {}]", pair[0], pair[1]); }

/// Padding on each side, by axis.
struct Margins {
  Sizes before, after;

  [[nodiscard]] int total(int axis) const { return before[axis] + after[axis]; }
};

std::string text(const Margins& margins) {
  return fmt::format("[{}, {}, {}, {}]", margins.before[1], margins.after[1], margins.before[0],
                     margins.after[0]);
}

/// Tracks shapes by PyTorch's documented formulas, so a wrong shape rule fails to load.
class Generator {
 public:
  Generator(std::uint64_t seed, bool smooth) : random_(seed), smooth_(smooth) {}

  GraphText generate() {
    channels_ = between(1, 4);
    size_ = {between(12, 40), between(6, 20)};
    graph_.image = {channels_, size_[0], size_[1]};
    add_convolution();
    if (between(0, 5) == 0) add_second_input();
    for (int count = between(2, 6); count > 0; --count) add_any_layer();
    const bool is_image = between(0, 4) > 0;
    graph_.classes = between(2, 5);
    if (is_image) {
      add(fmt::format(R"("op": "conv2d", "out_channels": {}, "kernel_size": 1)", graph_.classes));
      graph_.mask = {size_[0], size_[1]};
    } else {
      add_dense_layers(graph_.classes);
    }
    choose_losses();
    choose_training();
    graph_.layers = fmt::format("{}", fmt::join(layers_, ",\n"));
    return graph_;
  }

 private:
  int between(int least, int most) {
    return least + static_cast<int>(random_.bits(draws_++) % (most - least + 1));
  }
  bool chance() { return between(0, 1) == 1; }
  Sizes pair_between(int least, int most) { return {between(least, most), between(least, most)}; }
  Margins margins_up_to(Sizes most) {
    const auto draw = [&] { return Sizes{between(0, most[0]), between(0, most[1])}; };
    const Sizes before = draw();
    return {before, chance() ? before : draw()};
  }
  [[nodiscard]] std::string last_name() const { return std::to_string(layers_.size() - 1); }
  void add(const std::string& keys) { layers_.push_back("{" + keys + "}"); }

  /// The first `smooth` choices have no kinks.
  std::string one_of(const std::vector<std::string>& choices, int smooth = 0) {
    return choices[between(
        0, (smooth_ && smooth > 0 ? smooth : static_cast<int>(choices.size())) - 1)];
  }
  int divisor_of(int number) { return std::gcd(number, between(1, 12)); }
  [[nodiscard]] int pixels() const { return size_[0] * size_[1]; }

  void add_any_layer() {
    constexpr std::array kKinds{&Generator::add_convolution, &Generator::add_transposed_convolution,
                                &Generator::add_pool,        &Generator::add_branch,
                                &Generator::add_norm,        &Generator::add_norm,
                                &Generator::add_activation,  &Generator::add_activation,
                                &Generator::add_gate,        &Generator::add_pad,
                                &Generator::add_upsample,    &Generator::add_pixel_shuffle,
                                &Generator::add_reshape,     &Generator::add_bottleneck,
                                &Generator::add_slice,       &Generator::add_permute,
                                &Generator::add_parameter,   &Generator::add_pixel_unshuffle,
                                &Generator::add_function};
    (this->*kKinds[between(0, kKinds.size() - 1)])();
  }

  void add_activation() {
    add(R"("op": )" + one_of({R"("tanh")",
                              R"("sigmoid")",
                              R"("silu")",
                              R"("gelu")",
                              R"("gelu", "approximate": "tanh")",
                              R"("softplus", "beta": 2)",
                              R"("softmax")",
                              R"("elu")",
                              R"("scale", "factor": -1.5, "offset": 0.25)",
                              R"("dropout", "p": 0.3)",
                              R"("mish")",
                              R"("erf")",
                              R"("identity")",
                              R"("log_softmax")",
                              R"("stochastic_depth", "p": 0.3)",
                              R"("hardswish")",
                              R"("hardsigmoid", "alpha": 0.7)",
                              R"("hardtanh")",
                              R"("abs")",
                              R"("relu")",
                              R"("relu")",
                              R"("relu6")",
                              R"("leaky_relu", "negative_slope": 0.2)",
                              R"("elu", "alpha": 0.5)",
                              R"("prelu")",
                              fmt::format(R"("prelu", "num_parameters": {})", channels_)},
                             15));
  }

  /// Those that need an image, or an input within bounds.
  void add_function() {
    if (between(0, 3) == 0) return add(R"("op": "dropout2d", "p": 0.3)");
    if (between(0, 3) == 0) {
      const std::string trunk = last_name();
      add(R"("op": "randn_like")");
      return combine(trunk, last_name());
    }
    add(R"("op": "sigmoid")");
    add(R"("op": "scale", "offset": 0.5)");
    add(R"("op": )" + one_of({R"("exp")", R"("log")", R"("pow", "exponent": 2)",
                              R"("pow", "exponent": -1)", R"("pow", "exponent": 0.5)"}));
  }

  void add_norm() {
    if (between(0, 4) == 0) return add(R"("op": "layer_norm", "eps": 0.1)");
    if (pixels() < 6) return;
    add(fmt::format(
        R"("op": {}, "affine": {}, "trainable": {})",
        one_of({R"("batch_norm")", R"("batch_norm", "momentum": null)", R"("instance_norm")",
                fmt::format(R"("group_norm", "num_groups": {})", divisor_of(channels_))}),
        chance(), between(0, 3) > 0));
    if (chance()) add_activation();
  }

  void add_second_input() {
    const Dims dims{chance() ? channels_ : 1, chance() ? size_[0] : 1, chance() ? size_[1] : 1};
    graph_.more_inputs += fmt::format(R"(, "extra": {{"shape": {}}})", describe_dims(dims));
    combine("extra", last_name());
  }

  void add_parameter() {
    const std::string trunk = last_name();
    const bool is_joined = between(0, 3) == 0;
    const Dims dims{chance() ? channels_ : 1, is_joined || chance() ? size_[0] : 1,
                    is_joined || chance() ? size_[1] : 1};
    add(fmt::format(R"("op": "parameter", "shape": {}, "init": 0.5)", describe_dims(dims)));
    if (between(0, 3) == 0) add(R"("op": "tanh")");
    if (!is_joined) return combine(trunk, last_name());
    add(fmt::format(R"("op": "concat", "inputs": ["{}", "{}"])", last_name(), trunk));
    channels_ += static_cast<int>(dims[0]);
  }

  void combine(std::string first, std::string second) {
    if (chance()) std::swap(first, second);
    add(fmt::format(R"("op": "{}", "inputs": ["{}", "{}"])", one_of({"add", "mul", "maximum"}, 2),
                    first, second));
  }

  /// Combines the trunk with a function of itself, which has size 1 on some axes.
  void add_gate() {
    const std::string trunk = last_name();
    if (chance()) {
      add(fmt::format(R"("op": "{}", "dims": [{}])", one_of({"mean", "amax"}, 1),
                      one_of({"0", "1", "2", "0, 1", "0, 2", "1, 2", "0, 1, 2"})));
    } else if (between(0, 2) == 0) {
      add(R"("op": "global_avg_pool")");
    } else if (chance()) {
      add(fmt::format(R"("op": "avg_pool2d", "kernel_size": {})",
                      text(chance() ? Sizes{size_[0], 1} : Sizes{1, size_[1]})));
    }
    add(fmt::format(R"("op": "conv2d", "out_channels": {}, "kernel_size": 1)",
                    chance() ? channels_ : 1));
    if (chance()) add(R"("op": "sigmoid")");
    combine(trunk, last_name());
  }

  void add_pad() {
    std::array<int, 4> pad{};
    for (const int side : {0, 1, 2, 3}) {
      const int size = size_[1 - side / 2];
      pad[side] = between(size > 6 ? -2 : 0, std::min(size - 1, 5));
    }
    size_ = {size_[0] + pad[2] + pad[3], size_[1] + pad[0] + pad[1]};
    add(fmt::format(R"("op": "pad", "pad": [{}], {})", fmt::join(pad, ", "),
                    one_of({R"("value": 0.5)", R"("mode": "reflect")", R"("mode": "replicate")"})));
  }

  void add_upsample() {
    std::string amount;
    if (chance() || pixels() > 500 || std::min(size_[0], size_[1]) < 2) {
      size_ = {between(2, 40), between(2, 20)};
      amount = R"("size": )" + text(size_);
    } else {
      const double factor = between(2, 9) / 4.0;
      for (int& size : size_) size = static_cast<int>(size * factor);
      amount = fmt::format(R"("scale_factor": {})", factor);
    }
    add(fmt::format(
        R"("op": "upsample", {}, "mode": {})", amount,
        one_of({R"("nearest")", R"("nearest-exact")", R"("bilinear")", R"("bicubic")",
                R"("bilinear", "align_corners": true)", R"("bicubic", "align_corners": true)"})));
  }

  void add_pixel_shuffle() {
    if (pixels() > 400) return;
    const int factor = between(2, 3);
    channels_ = between(1, 5);
    add(fmt::format(R"("op": "conv2d", "out_channels": {}, "kernel_size": 1)",
                    channels_ * factor * factor));
    add(fmt::format(R"("op": "pixel_shuffle", "upscale_factor": {})", factor));
    size_ = {size_[0] * factor, size_[1] * factor};
  }

  void add_pixel_unshuffle() {
    if (channels_ > 30) return;
    const int factor = between(2, 3);
    const Sizes size{ceil_div(size_[0], factor), ceil_div(size_[1], factor)};
    add(fmt::format(R"("op": "pad", "pad": [0, {}, 0, {}])", size[1] * factor - size_[1],
                    size[0] * factor - size_[0]));
    add(fmt::format(R"("op": "pixel_unshuffle", "downscale_factor": {})", factor));
    channels_ *= factor * factor;
    size_ = size;
  }

  void add_slice() {
    const std::string whole = last_name();
    const std::pair whole_size(channels_, size_);
    const bool is_box = chance();
    Dims starts;
    Dims stops;
    Dims steps;
    const auto cut = [&](int& size, bool keeps_all) {
      const int first = keeps_all ? 0 : between(0, size / 3);
      const int step = is_box ? 1 : between(1, 3);
      size = ceil_div(size - first - (keeps_all ? 0 : between(0, size / 3)), step);
      const bool backwards = !is_box && chance();
      starts.push_back(backwards ? first + (size - 1) * step : first);
      steps.push_back(backwards ? -step : step);
      stops.push_back(starts.back() + size * steps.back());
    };
    cut(channels_, chance());
    cut(size_[0], chance());
    cut(size_[1], chance());
    const std::string place =
        fmt::format(R"("start": {}, "stop": {}, "step": {})", describe_dims(starts),
                    describe_dims(stops), describe_dims(steps));
    add(R"("op": "slice", )" + place);
    if (between(0, 2) > 0) return;
    add(R"("op": "tanh")");
    add(fmt::format(R"("op": "slice_scatter", "inputs": ["{}", "{}"], {})", whole, last_name(),
                    place));
    std::tie(channels_, size_) = whole_size;
  }

  void add_permute() {
    const int groups = divisor_of(channels_);
    const int bands = divisor_of(size_[0]);
    const Dims view{groups, channels_ / groups, bands, size_[0] / bands, size_[1]};
    Dims dims{1, 0, 2, 3, 4};
    if (chance()) {
      for (int axis = 1; axis < 5; ++axis) std::swap(dims[axis], dims[between(0, axis)]);
      if (chance()) std::swap(size_[0], size_[1]);
    }
    add(fmt::format(R"("op": "permute", "view": {}, "dims": {}, "shape": {})", describe_dims(view),
                    describe_dims(dims), describe_dims(Dims{channels_, size_[0], size_[1]})));
  }

  void add_reshape() {
    const int moved = divisor_of(channels_);
    channels_ /= moved;
    size_ = {size_[1] * moved, size_[0]};
    add(fmt::format(R"("op": "reshape", "shape": [{}, -1, {}])", channels_, size_[1]));
  }

  void add_dense_layers(int outputs) {
    if (pixels() * channels_ > 4000) add(R"("op": "global_avg_pool")");
    add(R"("op": "flatten")");
    channels_ = between(8, 60);
    add(fmt::format(R"("op": "linear", "out_features": {}, "bias": {}, "transposed": {})",
                    channels_, chance(), chance()));
    if (between(0, 3) == 0) {
      add(chance() ? R"("op": "batch_norm", "eps": 0.01)"
                   : R"("op": "group_norm", "num_groups": 1, "eps": 0.01)");
      graph_.least_batch_size = 3;
    }
    if (chance()) add_activation();
    add(fmt::format(R"("op": "linear", "out_features": {})", outputs));
  }

  void add_bottleneck() {
    const Dims dims{between(1, 6), between(1, 9), between(1, 9)};
    add_dense_layers(static_cast<int>(dims[0] * dims[1] * dims[2]));
    add(R"("op": "reshape", "shape": )" + describe_dims(dims));
    channels_ = static_cast<int>(dims[0]);
    size_ = {static_cast<int>(dims[1]), static_cast<int>(dims[2])};
    if (chance()) add_upsample();
  }

  void choose_losses() {
    Dims dims{graph_.classes};
    for (const std::int64_t size : graph_.mask) dims.push_back(size);
    graph_.more_inputs += fmt::format(R"(, "target": {{"shape": {}}})", describe_dims(dims));
    const std::string logits = last_name();
    add(R"("name": "chances", "op": "sigmoid")");
    std::vector<std::string> terms;
    for (int count = between(1, 2); count > 0; --count) {
      const std::string op =
          one_of({R"("cross_entropy", "target": "mask")",
                  R"("cross_entropy", "target": "mask", "label_smoothing": 0.2)",
                  R"("dice", "target": "mask")", R"("dice", "target": "target", "smooth": 0.5)",
                  R"("mse", "target": "target")",
                  R"("bce_with_logits", "target": "target", "pos_weight": 2)",
                  R"("bce", "target": "target")", R"("l1", "target": "target")"},
                 7);
      terms.push_back(fmt::format(R"({{"op": {}, "input": "{}", "factor": {}}})", op,
                                  op.starts_with(R"("bce")") ? "chances" : logits, count / 2.0));
    }
    graph_.other_loss = fmt::format("[{}]", fmt::join(terms, ", "));
  }

  void choose_training() {
    // A large eps, or a gradient that cancels to rounding noise would be scaled up to a full step.
    graph_.optimizer =
        one_of({R"({"op": "sgd"})", R"({"op": "sgd", "momentum": 0.9, "weight_decay": 0.01})",
                R"({"op": "adam", "eps": 0.5, "amsgrad": true})", R"({"op": "adamw", "eps": 0.5})",
                R"({"op": "rmsprop", "eps": 0.5, "momentum": 0.5, "centered": true})"});
    graph_.more_keys =
        fmt::format(R"(, "train": {{"accumulate": {}{}}})", between(0, 3) == 0 ? 2 : 1,
                    between(0, 3) == 0 ? R"(, "clip_grad_norm": 0.1)" : "");
  }

  void add_filter(const char* op, const std::string& attributes) {
    const int outputs = between(2, 20);
    const int groups = chance() ? 1 : std::gcd(channels_, outputs);
    add(fmt::format(R"("op": "{}", "out_channels": {}, "groups": {}, "bias": {}, {})", op, outputs,
                    groups, chance(), attributes));
    channels_ = outputs;
  }

  void add_convolution() {
    if (chance()) {
      const Sizes kernel = chance() ? Sizes{3, 3} : pair_between(1, 4);
      return add_filter("conv2d",
                        fmt::format(R"("kernel_size": {}, "padding": "same")", text(kernel)));
    }
    const Sizes kernel = pair_between(1, 4);
    const Sizes stride = pair_between(1, 3);
    const Sizes dilation = pair_between(1, 2);
    Margins padding = margins_up_to({3, 3});
    for (const int axis : {0, 1}) {
      const int span = dilation[axis] * (kernel[axis] - 1) + 1;
      while (size_[axis] + padding.total(axis) < span + 2 * stride[axis]) ++padding.after[axis];
      size_[axis] = (size_[axis] + padding.total(axis) - span) / stride[axis] + 1;
    }
    add_filter("conv2d",
               fmt::format(R"("kernel_size": {}, "stride": {}, "dilation": {}, "padding": {})",
                           text(kernel), text(stride), text(dilation), text(padding)));
  }

  void add_transposed_convolution() {
    const Sizes kernel = pair_between(1, 4);
    const Sizes stride = pair_between(1, size_[0] * size_[1] > 400 ? 1 : 3);
    const Sizes dilation = pair_between(1, 2);
    const Margins padding = margins_up_to({size_[0] > 6 ? 2 : 0, size_[1] > 6 ? 2 : 0});
    Sizes extra{};
    for (const int axis : {0, 1}) {
      extra[axis] = between(0, std::max(stride[axis], dilation[axis]) - 1);
      size_[axis] = (size_[axis] - 1) * stride[axis] - padding.total(axis) +
                    dilation[axis] * (kernel[axis] - 1) + extra[axis] + 1;
    }
    add_filter(
        "conv_transpose2d",
        fmt::format(
            R"("kernel_size": {}, "stride": {}, "dilation": {}, "padding": {}, "output_padding": {})",
            text(kernel), text(stride), text(dilation), text(padding), text(extra)));
  }

  void add_pool() {
    if (std::min(size_[0], size_[1]) < 6) return;
    const Sizes kernel = pair_between(2, 3);
    const Sizes stride = pair_between(1, 3);
    const Margins padding = margins_up_to({kernel[0] - 1, kernel[1] - 1});
    const bool ceil_mode = chance();
    for (const int axis : {0, 1}) {
      const int room = size_[axis] + padding.total(axis) - kernel[axis];
      int windows = (ceil_mode ? ceil_div(room, stride[axis]) : room / stride[axis]) + 1;
      if ((windows - 1) * stride[axis] >= size_[axis] + padding.before[axis]) --windows;
      size_[axis] = windows;
    }
    const std::string kind = smooth_ || chance()
                                 ? fmt::format(R"("avg_pool2d", "count_include_pad": {})", chance())
                                 : R"("max_pool2d")";
    add(fmt::format(R"("op": {}, "kernel_size": {}, "stride": {}, "padding": {}, "ceil_mode": {})",
                    kind, text(kernel), text(stride), text(padding), ceil_mode));
  }

  void add_branch() {
    const std::string trunk = last_name();
    const int trunk_channels = channels_;
    add_filter("conv2d", R"("kernel_size": 3, "padding": 1)");
    const bool twice = chance();
    add(fmt::format(R"("op": "concat", "inputs": ["{0}", "{1}"{2}])", trunk, last_name(),
                    twice ? fmt::format(R"(, "{}")", trunk) : ""));
    channels_ += twice ? 2 * trunk_channels : trunk_channels;
  }

  Random random_;
  bool smooth_;
  std::uint64_t draws_ = 0;
  GraphText graph_;
  std::vector<std::string> layers_;
  int channels_ = 0;
  Sizes size_{};
};

}  // namespace

GraphText random_graph(std::uint64_t seed, bool smooth) {
  return seed % 4 == 3 ? random_tensor_graph(seed) : Generator(seed, smooth).generate();
}

}  // namespace ooc::test
