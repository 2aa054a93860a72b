#include "doctor/trials.h"

#include <fmt/format.h>

#include <cmath>

#include "doctor/wide_bands.h"
#include "formats/json/json_file.h"
#include "kernels/cpu/kernels.h"
#include "runtime/backend.h"
#include "train/training.h"

namespace ooc::doctor {
namespace {

/// Has no kinks, where rounding could flip a gradient.
constexpr std::string_view kUnet = R"(
  "inputs": {"image": {"shape": [3, 96, 128]}, "mask": {"shape": [96, 128], "classes": 3}},
  "layers": [
    {"op": "conv2d", "out_channels": 16, "kernel_size": 3, "padding": 1, "bias": false},
    {"op": "batch_norm"}, {"name": "skip", "op": "tanh"}, {"op": "avg_pool2d", "kernel_size": 2},
    {"op": "conv2d", "out_channels": 32, "kernel_size": 3, "padding": 1, "bias": false},
    {"op": "batch_norm"}, {"op": "silu"},
    {"name": "up", "op": "conv_transpose2d", "out_channels": 16, "kernel_size": 2, "stride": 2},
    {"op": "concat", "inputs": ["skip", "up"]},
    {"op": "conv2d", "out_channels": 16, "kernel_size": 3, "padding": 1}, {"op": "tanh"},
    {"op": "conv2d", "out_channels": 3, "kernel_size": 1}],
  "loss": {"op": "cross_entropy", "target": "mask"})";

constexpr std::string_view kOtherLayers = R"(
  "inputs": {"image": {"shape": [3, 22, 18]}, "mask": {"shape": [12, 10], "classes": 4},
             "picture": {"shape": [4, 12, 10]}},
  "layers": [
    {"op": "conv2d", "out_channels": 8, "kernel_size": [5, 3], "stride": 2, "padding": [2, 1]},
    {"op": "batch_norm", "trainable": false}, {"op": "prelu", "num_parameters": 8},
    {"op": "conv2d", "out_channels": 8, "kernel_size": 3, "groups": 4, "dilation": 2, "padding": 2},
    {"op": "group_norm", "num_groups": 2}, {"op": "gelu"}, {"op": "batch_norm"}, {"op": "elu"},
    {"op": "pad", "pad": [1, 0, 0, 1], "mode": "reflect"},
    {"name": "features", "op": "max_pool2d", "kernel_size": 2},
    {"op": "global_avg_pool"}, {"op": "flatten"}, {"op": "linear", "out_features": 30},
    {"op": "softplus"}, {"op": "reshape", "shape": [1, 6, 5]}, {"name": "gate", "op": "sigmoid"},
    {"op": "mul", "inputs": ["features", "gate"]}, {"op": "dropout", "p": 0.2}, {"op": "softmax"},
    {"op": "conv2d", "out_channels": 16, "kernel_size": 1}, {"op": "relu6"},
    {"name": "fine", "op": "pixel_shuffle", "upscale_factor": 2},
    {"op": "conv2d", "inputs": ["features"], "out_channels": 4, "kernel_size": 2},
    {"op": "gelu", "approximate": "tanh"}, {"op": "scale", "factor": 2},
    {"op": "slice", "start": [3, 0, 1], "stop": [-1, 5, 4], "step": [-1, 2, 1]},
    {"name": "part", "op": "permute", "view": [2, 2, 9], "dims": [1, 0, 2], "shape": [4, 3, 3]},
    {"op": "mish"}, {"name": "peak", "op": "amax", "dims": [1]}, {"op": "hardswish"},
    {"name": "floor", "op": "pow", "exponent": 3}, {"op": "maximum", "inputs": ["part", "floor"]},
    {"op": "upsample", "size": [5, 4], "mode": "bicubic"}, {"op": "batch_norm", "momentum": null},
    {"name": "coarse", "op": "upsample", "size": [12, 10], "mode": "bilinear"},
    {"name": "noise", "op": "randn_like"},
    {"name": "logits", "op": "add", "inputs": ["fine", "coarse", "noise"]}, {"op": "sigmoid"}],
  "loss": [
    {"op": "dice", "input": "logits", "target": "mask"}, {"op": "bce", "target": "picture"},
    {"op": "bce_with_logits", "input": "logits", "target": "picture"},
    {"op": "cross_entropy", "input": "logits", "target": "mask", "label_smoothing": 0.1},
    {"op": "mse", "target": "picture"}, {"op": "l1", "target": "picture"}])";

constexpr std::string_view kVolumeLayers = R"(
  "inputs": {"scan": {"shape": [1, 9, 13, 11]}, "mask": {"shape": [8, 12, 10], "classes": 3}},
  "layers": [
    {"op": "conv3d", "out_channels": 8, "kernel_size": 3, "padding": 1}, {"op": "instance_norm"},
    {"op": "max_pool3d", "kernel_size": 2}, {"op": "conv3d", "out_channels": 8, "kernel_size": 3},
    {"op": "upsample", "size": [4, 6, 5], "mode": "trilinear"},
    {"op": "conv_transpose3d", "out_channels": 3, "kernel_size": 2, "stride": 2}],
  "loss": {"op": "cross_entropy", "target": "mask"})";

constexpr std::string_view kTokenLayers = R"(
  "inputs": {"tokens": {"shape": [24], "classes": 20}, "next": {"shape": [24], "classes": 1024}},
  "layers": [
    {"op": "embedding", "embedding_dim": 32}, {"op": "rms_norm", "normalized_shape": 32},
    {"op": "linear", "out_features": 32}, {"op": "reshape", "shape": [24, 4, 8]},
    {"name": "heads", "op": "permute", "dims": [1, 0, 2]},
    {"name": "keys", "op": "permute", "dims": [0, 2, 1]},
    {"op": "matmul", "inputs": ["heads", "keys"]}, {"name": "shares", "op": "softmax", "dim": -1},
    {"op": "matmul", "inputs": ["shares", "heads"]},
    {"op": "permute", "dims": [1, 0, 2], "shape": [24, 32]},
    {"name": "q", "op": "linear", "out_features": 32},
  {"name": "k", "op": "linear", "out_features": 16},
  {"name": "bias", "op": "parameter", "shape": [4, 1, 24]},
  {"op": "attention", "inputs": ["q", "k", "k", "bias"], "num_heads": 4, "is_causal": true,
   "rope_theta": 100, "dropout_p": 0.1},
  {"name": "normed", "op": "layer_norm", "normalized_shape": 32},
  {"op": "gated", "inputs": ["q", "normed"]},
  {"op": "linear", "out_features": 1024}, {"op": "permute", "dims": [1, 0]}],
  "loss": {"op": "cross_entropy", "target": "next"})";

/// The high rates make an update large beside the weights that it is added to.
constexpr std::string_view kSgd =
    R"("optimizer": {"op": "sgd", "lr": 0.05, "momentum": 0.9}, "train": {"batch_size": 2})";
constexpr std::string_view kAdam = R"("optimizer": {"op": "adam", "lr": 0.05},
    "train": {"batch_size": 2, "accumulate": 2, "clip_grad_norm": 1})";
constexpr std::string_view kRmsProp =
    R"("optimizer": {"op": "rmsprop"}, "train": {"batch_size": 3})";

/// The device budget of a run out of core, as a multiple of the least.
constexpr Bytes kRoomOverMinimum = 4;

Job make_job(std::string_view model, std::string_view training, Options options) {
  // The built-in graphs' own notices say nothing about the machine, but the backend's do.
  options.on_notice = [notify = notifier_of(options)](std::string_view text) {
    if (text.find("cuDNN") != std::string_view::npos) notify(text);
  };
  const std::string text = fmt::format("{{{}, {}}}", model, training);
  return {std::make_shared<GraphFile>(read_graph(parse_json(text, "a built-in graph"), {})),
          options};
}

std::vector<double> losses_of(Job job) {
  Training training(std::move(job), {});
  return {training.step().loss, training.step().loss, training.step().loss};
}

}  // namespace

Deviations compare_kernels(const Options& options, const Substitute& substitute) {
  Deviations deviations;
  const auto refereed = [&](Job job) {
    job.planned.device = make_referee(substitute(std::move(job.planned.device)), deviations);
    return job;
  };
  Job unet = make_job(kUnet, kSgd, options);
  Options tight = options;
  tight.device_memory = Budget(kRoomOverMinimum * unet.planned.summary.minimum_device_bytes);
  tight.host_memory = Budget::unlimited();
  losses_of(refereed(std::move(unet)));
  Training(refereed(make_job(kUnet, kSgd, tight)), {}).step();
  for (const std::string_view training : {kAdam, kRmsProp}) {
    losses_of(refereed(make_job(kOtherLayers, training, options)));
  }
  for (const std::string_view layers : {kTokenLayers, kVolumeLayers})
    losses_of(refereed(make_job(layers, kSgd, options)));
  OpenBackend backend = open_backend(options);
  const Layout other =
      backend.kind == Backend::cuda ? Layout::channels_first : Layout::channels_last;
  launch_wide_bands(*make_referee(substitute(std::move(backend.device)), deviations),
                    {Layout::channels_last, other});
  for (const std::string_view name : kernels::cpu::kernel_names()) {
    deviations.try_emplace(name, Deviation{NAN, NAN});
  }
  return deviations;
}

SpillTrial compare_out_of_core(Options options) {
  options.device_memory = options.host_memory = Budget::unlimited();
  Job in_core = make_job(kUnet, kSgd, options);
  options.device_memory = Budget(kRoomOverMinimum * in_core.planned.summary.minimum_device_bytes);
  options.host_memory = Budget(in_core.planned.summary.minimum_host_bytes + kMiB);
  const std::vector<double> expected = losses_of(std::move(in_core));

  Job spilling = make_job(kUnet, kSgd, options);
  SpillTrial trial{spilling.planned.summary};
  const std::vector<double> actual = losses_of(std::move(spilling));
  for (std::size_t step = 0; step < expected.size(); ++step) {
    const double deviation = std::abs(actual[step] / expected[step] - 1);
    if (std::isnan(deviation) || deviation > trial.loss_deviation) trial.loss_deviation = deviation;
  }
  return trial;
}

}  // namespace ooc::doctor
