#include "tests/reference/operators.h"

#include <numbers>
#include <stdexcept>
#include <utility>

#include "base/random.h"
#include "graph/ops/activation.h"
#include "graph/ops/arithmetic.h"
#include "graph/ops/attention.h"
#include "graph/ops/convolution.h"
#include "graph/ops/cross_entropy.h"
#include "graph/ops/dice.h"
#include "graph/ops/element_losses.h"
#include "graph/ops/embedding.h"
#include "graph/ops/matmul.h"
#include "graph/ops/pixel_shuffle.h"
#include "graph/ops/pooling.h"
#include "graph/ops/reduction.h"
#include "graph/ops/resample.h"
#include "graph/ops/reshape.h"
#include "graph/ops/routing.h"
#include "graph/ops/row_norm.h"
#include "graph/ops/slicing.h"
#include "graph/ops/softmax.h"
#include "graph/ops/token_loss.h"

namespace ooc::test {
namespace {

Number logistic(const Number& x) { return 0.5 + 0.5 * tanh(0.5 * x); }
Number soft_plus(const Number& x) { return x.value > 0 ? x + log1p(exp(0 - x)) : log1p(exp(x)); }

Point moved_to(Point p, int axis, int position) {
  p[axis] = position;
  return p;
}
/// Of sum `index` in a tensor of `sums_shape`.
Point sum_at(const Point& p, int index) { return moved_to(p, Axis::w, 2 * index); }

class Definitions {
 public:
  Definitions(const Node& node, std::span<const Numbers* const> inputs,
              const Evaluation& evaluation, std::size_t output)
      : op_(*node.op),
        inputs_(inputs),
        evaluation_(evaluation),
        output_(output),
        y_(node.shapes[inputs.size() + output]) {
    if (evaluation.blur == 0 || inputs.empty()) return;
    for (const Number& x : in(0).all) blur_ += x.value * x.value;
    blur_ = evaluation.blur * std::sqrt(blur_ / static_cast<double>(in(0).all.size()));
  }

  Numbers run() && {
    arithmetic();
    norms();
    moves();
    windows();
    products();
    losses();
    transformer_parts();
    if (!is_done_) throw std::logic_error("no reference for " + std::string(op_.name()));
    return std::move(y_);
  }

 private:
  [[nodiscard]] const Numbers& in(std::size_t index) const { return *inputs_[index]; }
  [[nodiscard]] int label(std::size_t input, const Point& p) const {
    return static_cast<int>(in(input)[p].value);
  }
  [[nodiscard]] bool exceeds(const Number& a, const Number& b) const {
    const double gap = a.value - b.value;
    return std::abs(gap) < blur_ ? gap < 0 : gap > 0;
  }
  [[nodiscard]] Number leaked(const Number& x, const Number& slope) const {
    return exceeds(x, 0) ? x : slope * x;
  }
  [[nodiscard]] Number clamped(const Number& x, double least, double most) const {
    if (!exceeds(x, least)) return least;
    return exceeds(most, x) ? x : most;
  }

  /// If the operator is a T, calls visit(op, position) at each position of `shape`.
  template <class T, class Visit>
  void over(const Shape& shape, const Visit& visit) {
    const T* op = op_cast<T>(op_);
    if (op == nullptr) return;
    is_done_ = true;
    for_each_position(Box::of(shape), [&](const Point& p) { visit(*op, p); });
  }
  /// The same, where `value` gives each element of the result.
  template <class T, class Value>
  void define(const Value& value) {
    over<T>(y_.shape, [&](const T& op, const Point& p) { y_[p] = value(op, p); });
  }
  /// The same at each position of the first input.
  template <class T, class Visit>
  void over_input(const Visit& visit) {
    if (!inputs_.empty()) over<T>(in(0).shape, visit);
  }
  void add(const Point& p, const Number& term) { y_[p] = y_[p] + term; }

  [[nodiscard]] Number curve(const Curve& curve, const Number& x) const {
    const double a = curve.a;
    const double b = curve.b;
    using Kind = Curve::Kind;
    // clang-format off
    switch (curve.kind) {
      case Kind::line: return a * x + b;
      case Kind::rectifier: return leaked(x, a);
      case Kind::clamp: return clamped(x, a, b);
      case Kind::elu: return exceeds(x, 0) ? x : a * (exp(x) - 1);
      case Kind::gelu: return 0.5 * x * (1 + erf(x / std::numbers::sqrt2));
      case Kind::gelu_by_tanh:
        return 0.5 * x * (1 + tanh(std::sqrt(M_2_PI) * (x + 0.044715 * pow(x, 3))));
      case Kind::silu: return x * logistic(x);
      case Kind::tanh: return tanh(x);
      case Kind::sigmoid: return logistic(x);
      case Kind::softplus: return a * x.value > b ? x : soft_plus(a * x) / a;
      case Kind::hardsigmoid: return clamped(a * x + b, 0, 1);
      case Kind::hardswish: return x * clamped(x + 3, 0, 6) / 6;
      case Kind::mish: return x * tanh(soft_plus(x));
      case Kind::exp: return exp(x);
      case Kind::log: return log(x);
      case Kind::log1p: return log1p(x);
      case Kind::is_zero: return x.value == 0 ? 1 : 0;
      case Kind::abs: return x.value == 0 ? 0 : leaked(x, -1);
      case Kind::erf: return erf(x);
      case Kind::floor: return std::floor(x.value);
      case Kind::sin: return derived(std::sin(x.value + a * M_PI_2), x, std::cos(x.value + a * M_PI_2));
      case Kind::power: return pow(x, a);
    }
    // clang-format on
    return {};
  }

  void arithmetic() {
    const auto draw = [&](const auto& op, std::size_t index) -> double {
      return Random(evaluation_.random_key).fork(op.layer_key).uniform(index);
    };
    define<Fill>([&](auto& op, Point) { return Number(op.value); });
    define<Copy>([&](auto&, Point p) { return in(0)[p]; });
    define<Broadcast>(
        [&](auto& op, Point p) { return in(0)[moved_to(p, Axis::c, p.c / op.repeats)]; });
    define<Add>([&](auto&, Point p) { return in(0)[p] + in(1)[p]; });
    define<Multiply>([&](auto&, Point p) { return in(0)[p] * in(1)[p]; });
    define<Divide>([&](auto&, Point p) { return in(0)[p] / in(1)[p]; });
    define<Select>([&](auto&, Point p) { return in(in(0)[p].value == 0 ? 2 : 1)[p]; });
    define<Compare>([&](auto& op, Point p) {
      if (in(0)[p].value == in(1)[p].value) return op.relation == Compare::Relation::less ? 0 : 1;
      return op.relation != Compare::Relation::equal && in(0)[p].value < in(1)[p].value ? 1 : 0;
    });
    define<Maximum>([&](auto&, Point p) {
      if (in(0)[p].value == in(1)[p].value) return 0.5 * (in(0)[p] + in(1)[p]);
      return in(exceeds(in(0)[p], in(1)[p]) ? 0 : 1)[p];
    });
    define<Activation>([&](auto& op, Point p) { return curve(op.curve, in(0)[p]); });
    define<Leak>([&](auto&, Point p) { return leaked(in(0)[p], in(1)[p]); });
    define<Dropout>([&](auto& op, Point p) {
      return draw(op, y_.index_of(p)) < op.share ? 0 : in(0)[p] / (1.0 - op.share);
    });
    define<RandomNoise>([&](auto& op, Point p) {
      if (!op.is_normal) return draw(op, 2 * y_.index_of(p));
      return std::sqrt(-2 * std::log(1 - draw(op, 2 * y_.index_of(p)))) *
             std::sin(M_PI * (draw(op, 2 * y_.index_of(p) + 1) - 0.5));
    });
    over_input<AxisSum>([&](auto&, Point p) { add(p, in(0)[p]); });
    if (op_cast<AxisMaximum>(op_) != nullptr) maximum_along_axes();
    if (op_cast<LargestChannel>(op_) != nullptr) std::ranges::fill(y_.all, -HUGE_VAL);
    over_input<LargestChannel>(
        [&](auto&, Point p) { y_[p] = std::max(y_[p].value, in(0)[p].value); });
    over_input<ExponentialSum>([&](auto&, Point p) { add(p, exp(in(0)[p] - in(1)[p])); });
    define<Softmax>([&](auto&, Point p) { return exp(in(0)[p] - in(1)[p]) / in(2)[p]; });
  }

  /// Equal maxima share the gradient.
  void maximum_along_axes() {
    Numbers largest(y_.shape);
    Numbers ties(y_.shape);
    std::ranges::fill(largest.all, -HUGE_VAL);
    over_input<AxisMaximum>([&](auto&, Point p) {
      if (exceeds(in(0)[p], largest[p])) largest[p] = in(0)[p];
    });
    over_input<AxisMaximum>([&](auto&, Point p) {
      if (in(0)[p].value != largest[p].value) return;
      add(p, in(0)[p]);
      ++ties[p].value;
    });
    define<AxisMaximum>([&](auto&, Point p) { return y_[p] / ties[p]; });
  }

  void norms() {
    over_input<ChannelSum>([&](auto&, Point p) { add(sum_at(p, 0), in(0)[p]); });
    over_input<GroupSums>(
        [&](auto& op, Point p) { add(moved_to(p, Axis::c, p.c / op.size), in(0)[p]); });
    define<ScaledSum>([&](auto& op, Point p) { return op.factor * in(0)[sum_at(p, 0)]; });
    over_input<Moments>([&](auto&, Point p) {
      add(sum_at(p, 0), in(0)[p]);
      add(sum_at(p, 1), in(0)[p] * in(0)[p]);
    });
    define<BatchStatistics>([&](auto& op, Point p) {
      const Number mean = in(0)[sum_at(p, 0)] / op.count;
      if (p.w == kMeanColumn) return mean;
      return pow(in(0)[sum_at(p, 1)] / op.count - mean * mean + op.eps, -0.5);
    });
    define<RunningStatistics>([&](auto& op, Point p) {
      return p.w == kMeanColumn ? in(0)[p] : pow(in(1)[p] + op.eps, -0.5);
    });
    define<Normalize>([&](auto& op, Point p) {
      const Number standard = (in(0)[p] - in(1)[moved_to(p, Axis::w, kMeanColumn)]) *
                              in(1)[moved_to(p, Axis::w, kInverseDeviationColumn)];
      blur_ = evaluation_.blur;  // The result's size is about 1.
      return leaked(standard * in(2)[p] + in(3)[p], op.form.slope);
    });
  }

  void moves() {
    define<Slice>([&](auto& op, Point p) {
      for (int axis = 0; axis < kAxes; ++axis) p[axis] += op.start[axis];
      return in(0)[p];
    });
    define<Concat>([&](auto& op, Point p) {
      const auto first = std::ranges::upper_bound(op.starts, p[op.axis]) - 1;
      return in(first - op.starts.begin())[moved_to(p, op.axis, p[op.axis] - *first)];
    });
    define<Detach>([&](auto&, Point p) { return Number(in(0)[p].value); });
    define<Reshape>([&](auto& op, Point p) {
      Point source;
      for (const Factor& factor : op.factors)
        source[factor.x.axis] += p[factor.y.axis] / factor.y.step % factor.size * factor.x.step;
      return in(0)[source];
    });
    if (const auto* op = op_cast<PixelShuffle>(op_)) {
      move<PixelShuffle>(!op->spreads, [k = op->factor](Point p) {
        return Point{p.n, p.h / k, p.w / k, (p.c * k + p.h % k) * k + p.w % k};
      });
    }
    if (const auto* op = op_cast<StridedSlice>(op_)) {
      move<StridedSlice>(op->spreads, [slice = op->geometry](Point p) {
        return Point{p.n, slice.rows.x_at(p.h), slice.columns.x_at(p.w), slice.channels.x_at(p.c)};
      });
    }
  }

  /// `other` maps the result's positions to the input's, or the reverse if it `scatters`.
  template <class T, class Map>
  void move(bool scatters, const Map& other) {
    if (scatters) return over_input<T>([&](auto&, Point p) { y_[other(p)] = in(0)[p]; });
    define<T>([&](auto&, Point p) { return in(0)[other(p)]; });
  }

  static std::vector<std::pair<int, double>> taps_of(const Sampling& sampling, int y) {
    if (!sampling.is_cubic()) {
      const Blend blend = sampling.source(y);
      return {{blend.first, 1.0 - blend.second_share}, {blend.second, blend.second_share}};
    }
    const CubicBlend blend = sampling.cubic_source(y);
    std::vector<std::pair<int, double>> taps(CubicBlend::kTaps);
    for (int tap = 0; tap < CubicBlend::kTaps; ++tap)
      taps[tap] = {blend.position(tap), blend.share(tap)};
    return taps;
  }
  static bool is_inside(const Shape& image, const Point& p) {
    return Range{0, image.d}.contains(p.d) && Range{0, image.h}.contains(p.h) &&
           Range{0, image.w}.contains(p.w);
  }
  /// Calls visit(position in the image, row of the tap, its column) for the window at `p`.
  template <class Geometry, class Visit>
  static void each_tap(const Geometry& geometry, const Shape& image, const Point& p, int rows_axis,
                       const Visit& visit) {
    for (int i = 0; i < geometry.rows.size; ++i) {
      for (int j = 0; j < geometry.columns.size; ++j) {
        const Point tap = moved_to(moved_to(p, rows_axis, geometry.rows.x_at(p[rows_axis], i)),
                                   Axis::w, geometry.columns.x_at(p.w, j));
        if (is_inside(image, tap)) visit(tap, i, j);
      }
    }
  }

  void windows() {
    define<Resample>([&](auto& op, Point p) {
      Number sum;
      for (const auto& [h, down] : taps_of(op.geometry.rows, p[op.geometry.rows_axis])) {
        for (const auto& [w, across] : taps_of(op.geometry.columns, p.w)) {
          const Point source = moved_to(moved_to(p, op.geometry.rows_axis, h), Axis::w, w);
          if (down * across == 0) continue;
          sum = sum + down * across * (is_inside(in(0).shape, source) ? in(0)[source] : op.outside);
        }
      }
      return sum;
    });
    define<Pool>([&](auto& op, Point p) {
      Number sum;
      Number largest = -HUGE_VAL;
      each_tap(op.geometry, in(0).shape, p, op.geometry.rows_axis, [&](const Point& tap, int, int) {
        sum = sum + in(0)[tap];
        if (exceeds(in(0)[tap], largest)) largest = in(0)[tap];
      });
      return op.kind == Pool::Kind::maximum
                 ? largest
                 : sum / op.geometry.divisor(p[op.geometry.rows_axis], p.w);
    });
  }

  /// The result sums products of the two inputs. `each(visit)` calls visit(index in the result,
  /// in the first input, in the second) for each of them.
  template <class Each>
  void sum_products(const Each& each) {
    is_done_ = true;
    Tape& tape = evaluation_.tape;
    const Number* const a = in(0).all.data();
    const Number* const b = in(1).all.data();
    std::vector<double> sums(y_.all.size());
    each([&](std::size_t y, std::size_t i, std::size_t j) { sums[y] += a[i].value * b[j].value; });
    const auto results = std::make_shared<std::vector<Number>>();
    tape.before_next([=, &tape] {
      each([&](std::size_t y, std::size_t i, std::size_t j) {
        const double gradient = tape.gradient((*results)[y]);
        tape.gradient(a[i]) += gradient * b[j].value;
        tape.gradient(b[j]) += gradient * a[i].value;
      });
    });
    for (const double sum : sums) results->push_back(tape.record(sum));
    y_.all = *results;
  }

  void convolve(const Convolution& op) {
    const bool is_transposed = op.pass == Convolution::Pass::input_gradient;
    const Shape x = is_transposed ? y_.shape : in(0).shape;
    const Shape y = is_transposed ? in(0).shape : y_.shape;
    sum_products([=, w = in(1).shape, geometry = op.geometry](const auto& visit) {
      // In place of the channels, it counts the planes of the filter.
      for_each_position(Box::of(y.with_channels(w.d)), [&](Point p) {
        const int plane = std::exchange(p.c, 0);
        const Point under =
            moved_to(p, Axis::d, geometry.planes.value_or(Window{}).x_at(p.d, plane));
        each_tap(geometry, x, under, Axis::h, [&](const Point& tap, int i, int j) {
          const std::int64_t of_y = Strides::dense(y).offset(p);
          const std::int64_t of_tap = Strides::dense(x).offset(tap);
          for (int c = 0; c < y.c; ++c) {
            const std::int64_t of_x = of_tap + std::int64_t{c} / (y.c / geometry.groups) * w.c;
            const std::int64_t of_w = Strides::dense(w).offset({c, i, j, 0, plane});
            for (int k = 0; k < w.c; ++k) {
              is_transposed ? visit(of_x + k, of_y + c, of_w + k)
                            : visit(of_y + c, of_x + k, of_w + k);
            }
          }
        });
      });
    });
  }

  void multiply(const MatMul& op) {
    sum_products([op, y = y_.shape, a = in(0).shape, b = in(1).shape](const auto& visit) {
      const auto steps_of = [&](std::size_t operand, const Shape& shape) {
        std::array<std::int64_t, kMostLoops> steps{};
        for (int axis = 0; axis < kAxes; ++axis) {
          if (shape[axis] > 1) steps[op.loop_of(operand, axis)] = Strides::dense(shape)[axis];
        }
        return steps;
      };
      const std::array steps{steps_of(0, a), steps_of(1, b)};
      const int depth = op.depth_of(a);
      std::size_t index = 0;
      for_each_position(Box::of(y), [&](const Point& p) {
        std::array<std::int64_t, 2> first{};
        for (int axis = 0; axis < kAxes; ++axis)
          first = {first[0] + p[axis] * steps[0][axis], first[1] + p[axis] * steps[1][axis]};
        for (int k = 0; k < depth; ++k)
          visit(index, first[0] + k * steps[0][kDepthLoop], first[1] + k * steps[1][kDepthLoop]);
        ++index;
      });
    });
  }

  void products() {
    if (const auto* op = op_cast<Convolution>(op_)) convolve(*op);
    if (const auto* op = op_cast<MatMul>(op_)) multiply(*op);
    define<Embedding>([&](auto& op, Point p) {
      const int id = label(0, p);
      if (id >= in(1).shape.n) return Number();
      const Number& entry = in(1)[{.n = id, .c = p.c}];
      return id == op.fixed_row ? Number(entry.value) : entry;
    });
  }

  /// One query of one head. `p` is its first channel in the result.
  void attend(const AttentionForm& form, const Point& p, int head) {
    const int depth = in(1).shape.c / form.key_heads;
    const int width = in(2).shape.c / form.key_heads;
    const int key_head = head / form.group;
    std::map<int, Number> powers;
    Number sum;
    for (int key = 0; key < in(1).shape.h; ++key) {
      if (key - p.h < form.band.least || key - p.h > form.band.most) continue;
      Number score = form.has_mask ? in(3)[{.n = p.n, .h = p.h, .c = key, .d = head}] : 0;
      for (int c = 0; c < depth; ++c)
        score = score +
                in(0)[{p.n, p.h, 0, head * depth + c}] * in(1)[{p.n, key, 0, key_head * depth + c}];
      sum = sum + (powers[key] = exp(score));
    }
    for (const auto& [key, power] : powers) {
      Number share = power / sum;
      if (const auto& dropout = form.dropout) {
        const std::int64_t index =
            ((p.n * form.key_heads * form.group + head) * std::int64_t{y_.shape.h} + p.h) *
                in(1).shape.h +
            key;
        const bool is_kept =
            Random(evaluation_.random_key).fork(dropout->layer_key).uniform(index) >=
            dropout->share;
        share = is_kept ? share / (1.0 - dropout->share) : 0;
      }
      for (int c = 0; c < width; ++c)
        add(moved_to(p, Axis::c, p.c + c), share * in(2)[{p.n, key, 0, key_head * width + c}]);
    }
  }

  [[nodiscard]] Number logit_sum(const LogitSums& op, const Point& p) const {
    std::vector<Number> logits(op.projects() ? in(2).shape.n : in(1).shape.c);
    double largest = -HUGE_VAL;
    for (int c = 0; c < std::ssize(logits); ++c) {
      Number& logit = logits[c] = op.factors == LogitSums::kBias ? in(3)[{.c = c}] : 0;
      for (int k = 0; op.projects() && k < in(1).shape.c; ++k)
        logit = logit + in(1)[moved_to(p, Axis::c, k)] * in(2)[{.n = c, .c = k}];
      if (!op.projects()) logit = in(1)[moved_to(p, Axis::c, c)];
      largest = std::max(largest, logit.value);
    }
    if (output_ == 0) return largest;
    if (output_ == 2)
      return Range{0, static_cast<int>(logits.size())}.contains(label(0, p)) ? logits[label(0, p)]
                                                                             : 0;
    Number sum;
    for (const Number& logit : logits) sum = sum + exp(logit - largest);
    return sum;
  }

  void transformer_parts() {
    define<GatedProduct>([&](auto& op, Point p) { return curve({op.curve}, in(0)[p]) * in(1)[p]; });
    over_input<RowVariance>(
        [&](auto& op, Point p) { add(p, (pow(in(0)[p] - in(1)[p], 2) + op.eps) / op.count); });
    define<NormalizeRows>(
        [&](auto&, Point p) { return (in(0)[p] - in(1)[p]) * in(2)[p] * in(3)[p] + in(4)[p]; });
    define<LogitSums>([&](auto& op, Point p) { return logit_sum(op, p); });
    define<Rotary>([&](auto&, Point p) {
      const int half = in(1).shape.c / 2;
      const Point in_head = moved_to(p, Axis::c, p.c % (2 * half));
      const Number turned = in_head.c < half ? 0 - in(0)[moved_to(p, Axis::c, p.c + half)]
                                             : in(0)[moved_to(p, Axis::c, p.c - half)];
      return in(0)[p] * in(1)[in_head] + turned * in(2)[in_head];
    });
    over<Attention>(y_.shape,
                    [&](auto& op, Point p) {  // Only its own gradient reads its statistics.
                      const int width = in(2).shape.c / op.form.key_heads;
                      if (output_ == 0 && p.c % width == 0) attend(op.form, p, p.c / width);
                    });
  }

  [[nodiscard]] Number discrepancy(Discrepancy kind, const Number& x, const Number& target,
                                   const Number& weight) const {
    if (kind == Discrepancy::squared) return pow(x - target, 2);
    if (kind == Discrepancy::absolute) return leaked(x - target, -1);
    if (kind == Discrepancy::binary_entropy) return (target - 1) * log(1 - x) - target * log(x);
    return weight * target * soft_plus(0 - x) + (1 - target) * soft_plus(x);
  }

  void losses() {
    define<ElementLoss>(
        [&](auto& op, Point p) { return discrepancy(op.kind, in(0)[p], in(1)[p], in(2)[p]); });
    over_input<LogitGaps>([](auto&, Point) {});  // The cross-entropy below has no use for them.
    over_input<CrossEntropy>([&](auto& op, Point p) {
      if (!op.rule.counts(label(3, p))) return;
      const bool is_label = p.c == label(3, p);
      const double share = op.smoothing.class_share + (is_label ? op.smoothing.label_share : 0.0);
      add(sum_at({}, 0), share * in(4)[p] * (log(in(2)[p]) + in(1)[p] - in(0)[p]));
      if (is_label) add(sum_at({}, 1), in(4)[p]);
    });
    define<Ratio>([&](auto& op, Point p) {
      const Number& weight = in(0)[sum_at(p, 1)];
      return weight.value == 0 ? 0 : op.factor * in(0)[sum_at(p, 0)] / weight;
    });
    over_input<DiceSums>([&](auto& op, Point p) {
      if (op.rule.classes > 0 && !op.rule.counts(label(1, p))) return;
      const Number target =
          op.rule.classes > 0 ? static_cast<double>(label(1, p) == p.c) : in(1)[p];
      add(sum_at(p, 0), in(0)[p] * target);
      add(sum_at(p, 1), in(0)[p] + target);
    });
    define<Dice>([&](auto& op, Point p) {
      return 1 - (2 * in(0)[sum_at(p, 0)] + op.smooth) / (in(0)[sum_at(p, 1)] + op.smooth);
    });
  }

  const Op& op_;
  std::span<const Numbers* const> inputs_;
  const Evaluation& evaluation_;
  std::size_t output_;
  Numbers y_;
  double blur_ = 0;
  bool is_done_ = false;
};

}  // namespace

Numbers evaluate(const Node& node, std::span<const Numbers* const> inputs,
                 const Evaluation& evaluation, std::size_t output) {
  return Definitions(node, inputs, evaluation, output).run();
}

}  // namespace ooc::test
