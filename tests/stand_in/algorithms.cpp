#include "base/random.h"
#include "tests/stand_in/convolution.h"

namespace ooc::stand_in {
namespace {

enum class Family {
  absent,
  implicit,
  atomic,
  indexed,
  unfolded,
  fourier,
  winograd,
  unfused_winograd
};

/// In the order of cuDNN's three enumerations.
std::span<const Family> families_of(Product product) {
  using F = Family;
  static constexpr std::array kForward{F::implicit, F::indexed, F::unfolded, F::absent,
                                       F::fourier,  F::fourier, F::winograd, F::unfused_winograd};
  static constexpr std::array kData{F::atomic,  F::indexed,  F::fourier,
                                    F::fourier, F::winograd, F::unfused_winograd};
  static constexpr std::array kFilter{F::atomic, F::indexed,          F::fourier, F::atomic,
                                      F::absent, F::unfused_winograd, F::absent};
  if (product == Product::forward) return kForward;
  if (product == Product::data_gradient) return kData;
  return kFilter;
}

bool supports(Family family, const Problem& problem) {
  const auto& x = problem.tensors[0].sizes;
  const std::array filter{problem.tensors[1].sizes[2], problem.tensors[1].sizes[3]};
  const bool planar = problem.format == CUDNN_TENSOR_NCHW;
  const bool is_simple = planar && problem.stride == std::array{1, 1} &&
                         problem.dilation == std::array{1, 1} && problem.padding[0] < filter[0] &&
                         problem.padding[1] < filter[1];
  switch (family) {
    case Family::absent:
      return false;
    case Family::unfolded:
      return planar;
    case Family::fourier:
      return is_simple && std::max(x[2], x[3]) <= 256;
    case Family::winograd:
      return is_simple && filter == std::array{3, 3};
    case Family::unfused_winograd:
      return is_simple && (filter == std::array{3, 3} || filter == std::array{5, 5});
    default:
      return true;
  }
}

Bytes workspace_elements(Family family, const Problem& problem) {
  const auto& [x, w, y] = problem.tensors;
  switch (family) {
    case Family::indexed:
      return w.elements() + y.elements() / y.sizes[1];
    case Family::unfolded:
      return y.elements() / y.sizes[1] * (w.elements() / w.sizes[0]);
    case Family::fourier:
      return 4 * (x.elements() + y.elements()) + 64 * w.elements();
    case Family::winograd:
      return 2 * w.elements();
    case Family::unfused_winograd:
      return 2 * (x.elements() + y.elements()) + 4 * w.elements();
    default:
      return 0;
  }
}

std::vector<cudnnBackendNumericalNote_t> notes_on(Family family) {
  if (family == Family::atomic) return {CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC};
  if (family == Family::fourier) return {CUDNN_NUMERICAL_NOTE_FFT};
  if (family == Family::winograd || family == Family::unfused_winograd) {
    return {CUDNN_NUMERICAL_NOTE_WINOGRAD};
  }
  return {};
}

/// The engines that only the graph API has.
enum Tempter { kTensorCores = 20, kHalfInputs, kHalfSums, kCompiled };

/// The share of the card's peak. Those that are not deterministic are the most tempting, and an old
/// card is slow with channels last, where a new one is fastest.
double efficiency(Family family, const Problem& problem, const CardModel& card) {
  if (family == Family::atomic) return 4;
  if (problem.format == CUDNN_TENSOR_NHWC) return card.architecture < 70 ? 0.2 : 2;
  return family == Family::winograd || family == Family::unfused_winograd ? 1.2 : 0.6;
}

}  // namespace

int Algorithm::count(Product product) { return static_cast<int>(families_of(product).size()); }

Algorithm Algorithm::of(const Machine& machine, const Problem& problem, int number) {
  require(number >= 0 && number < count(problem.product), "no such algorithm");
  const Family family = families_of(problem.product)[number];
  if (!supports(family, problem)) return {};
  const auto& [x, w, y] = problem.tensors;
  const double luck = Random(x.elements())
                          .fork(w.elements())
                          .fork(y.elements())
                          .fork(problem.result())
                          .fork(problem.format)
                          .uniform(number);
  const double refused =
      x.elements() > machine.settings.spared_elements ? machine.settings.refused_share : 0;
  if (luck < refused / 2) return {};
  Algorithm algorithm{
      luck < refused ? Support::only_until_run : Support::yes,
      sizeof(float) * workspace_elements(family, problem),
      problem.flops() / (efficiency(family, problem, machine.card()) * machine.peak_flops()),
      std::to_string(number), notes_on(family)};
  if (problem.math != CUDNN_FMA_MATH && machine.card().architecture >= 80) {
    algorithm.notes.push_back(CUDNN_NUMERICAL_NOTE_TENSOR_CORE);
  }
  if (problem.math == CUDNN_TENSOR_OP_MATH_ALLOW_CONVERSION) {
    algorithm.notes.push_back(CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS);
  }
  return algorithm;
}

std::vector<int> Algorithm::engines(Product product) {
  std::vector<int> engines{kHalfInputs, kHalfSums, kCompiled, kTensorCores};
  for (int number = 0; number < count(product); ++number) engines.push_back(number);
  return engines;
}

Algorithm Algorithm::of_engine(const Machine& machine, const Problem& problem, int engine) {
  constexpr double kTemptingEfficiency = 8;
  Algorithm algorithm =
      engine < kTensorCores
          ? of(machine, problem, engine)
          : Algorithm{Support::yes, sizeof(float) * problem.tensors[1].elements(),
                      problem.flops() / (kTemptingEfficiency * machine.peak_flops())};
  algorithm.name = "eng" + std::to_string(engine);
  if (engine == kTensorCores) algorithm.notes = {CUDNN_NUMERICAL_NOTE_TENSOR_CORE};
  if (engine == kHalfInputs) algorithm.notes = {CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS};
  if (engine == kHalfSums) algorithm.notes = {CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION};
  algorithm.is_compiled_at_run_time = engine == kCompiled;
  return algorithm;
}

}  // namespace ooc::stand_in
