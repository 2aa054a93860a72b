#pragma once

// A model as a list of operations on tensors of any rank, with PyTorch's meaning. Every importer
// that meets more than layers on images writes one. Each operation is simplified and matched with
// the patterns of patterns.h as it is added, so no importer needs to know those.
//
// Integers and truth values are floats here. Axes count from 0, and binary operations broadcast.

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "graph/ops/activation.h"
#include "graph/ops/attention.h"
#include "model/model.h"

namespace ooc {

using TraceId = int;

namespace traced {

struct Input {
  std::string name;
  bool learns = false;  ///< Whether the caller wants its gradient.
};
struct Weight {
  GivenWeight given;
};
/// It repeats along none of its axes.
struct Constant {
  std::shared_ptr<const std::vector<float>> values;
};
struct Noise {
  bool is_normal = false;
};
struct Reshape {};
struct Expand {};
struct Permute {
  std::vector<int> order;
};
struct Slice {
  int axis = 0;
  int start = 0;
};
struct Concat {
  int axis = 0;
};
struct Detach {};
struct Map {
  Curve curve;
};
enum class Combine { add, multiply, divide, maximum, less, less_or_equal, equal };
struct Select {};
/// Along the axes on which the result has the size 1.
enum class Reduce { sum, maximum };
struct MatMul {};
/// (table, ids)
struct Take {
  int fixed_row = -1;
};
struct Dropout {
  float share = 0;
};
/// Along the last axis, as the next two are.
struct Softmax {
  bool is_log = false;
};
/// (logits, labels)
struct CrossEntropy {};
/// (x, weight, bias)
struct RowNorm {
  bool centers = false;
  double eps = 0;
};
/// (gate, x)
struct Gated {
  Curve::Kind curve = Curve::Kind::silu;
};
/// (x, cos, sin), with four axes.
struct Rotary {
  int head_axis = 1;
};
/// (scaled q, k, v, any mask), each as batch, heads, positions, channels.
struct Attention {
  Band band;
  float dropout = 0;
};
/// (x, a tensor for each of `parameters`): a layer of graph.json.
struct Layer {
  Fields fields;
  std::vector<std::string> parameters;
  std::map<std::string, GivenWeight> buffers;
};

using Operation = std::variant<Input, Weight, Constant, Noise, Reshape, Expand, Permute, Slice,
                               Concat, Detach, Map, Combine, Select, Reduce, MatMul, Take, Dropout,
                               Softmax, CrossEntropy, RowNorm, Gated, Rotary, Attention, Layer>;

}  // namespace traced

struct TraceNode {
  traced::Operation operation;
  std::vector<TraceId> inputs;
  Dims dims;
  std::string module;
  bool has_weights = false;  ///< Whether it depends on one.
  bool learns = false;       ///< Whether it passes a gradient on to a trained one.

  template <class T>
  [[nodiscard]] const T* as() const {
    return std::get_if<T>(&operation);
  }
  template <class Kind>
  [[nodiscard]] bool is(Kind kind) const {
    return as<Kind>() != nullptr && *as<Kind>() == kind;
  }
};

struct AttentionSettings {
  std::optional<TraceId> mask;  ///< Added to the scaled scores.
  bool is_causal = false;
  double scale = 1;
  double dropout = 0;
};

/// Operands that do not fit together throw InputError.
class Trace {
 public:
  /// `source` starts each message.
  explicit Trace(std::string source) : source_(std::move(source)) {}

  /// Names the module that the next operations belong to.
  void enter(std::string module) { module_ = std::move(module); }

  TraceId input(const std::string& name, const Dims& dims);
  TraceId learning_input(const std::string& name, const Dims& dims) {
    return append(traced::Input{name, true}, {}, dims);
  }
  TraceId weight(const GivenWeight& weight);
  TraceId constant(std::vector<float> values, const Dims& dims);
  TraceId scalar(double value) { return constant({static_cast<float>(value)}, {}); }
  /// 0, 1, 2 and so on, along the first of `rank` axes.
  TraceId positions(std::int64_t count, std::size_t rank = 1);
  /// Uniform in [0, 1), or normal.
  TraceId noise(const Dims& dims, bool is_normal);

  TraceId reshape(TraceId x, const Dims& dims);
  TraceId expand(TraceId x, const Dims& dims);
  TraceId permute(TraceId x, std::vector<int> order);
  TraceId transpose(TraceId x, int first_axis, int second_axis);
  /// The step is positive.
  TraceId slice(TraceId x, int axis, std::int64_t start, std::int64_t count, std::int64_t step = 1);
  TraceId concat(const std::vector<TraceId>& parts, int axis);
  /// A negative amount crops.
  TraceId pad(TraceId x, int axis, std::int64_t before, std::int64_t after, double value);
  /// The entries of x along an axis, which the axes of `ids` replace. `fixed_row` gets no gradient.
  TraceId take(TraceId x, int axis, TraceId ids, int fixed_row = -1);
  TraceId detach(TraceId x);

  TraceId map(TraceId x, Curve curve);
  TraceId scale(TraceId x, double factor, double offset = 0);
  TraceId combine(traced::Combine kind, TraceId a, TraceId b);
  TraceId add(TraceId a, TraceId b) { return combine(traced::Combine::add, a, b); }
  // NOLINTNEXTLINE(misc-no-recursion): see `combine`.
  TraceId multiply(TraceId a, TraceId b) { return combine(traced::Combine::multiply, a, b); }
  /// b where the condition is 0, and else a.
  TraceId select(TraceId condition, TraceId a, TraceId b);
  /// Rounds towards 0.
  TraceId truncate(TraceId x);
  /// Keeps the last two axes' elements on and below a diagonal, or on and above it.
  TraceId triangle(TraceId x, std::int64_t diagonal, bool is_lower);
  TraceId dropout(TraceId x, double share);

  /// The reduced axes stay, with the size 1.
  TraceId reduce(traced::Reduce kind, TraceId x, const std::vector<int>& axes);
  TraceId mean(TraceId x, const std::vector<int>& axes);
  TraceId running_sum(TraceId x, int axis);
  TraceId matmul(TraceId a, TraceId b);
  TraceId softmax(TraceId x, int axis, bool is_log);
  /// Over the last `rank` axes, with no weight or bias.
  TraceId normalize(TraceId x, int rank, bool centers, double eps);
  /// The loss of each row of logits. It means nothing where the label is no class.
  TraceId cross_entropy(TraceId logits, TraceId labels);
  /// The axis before the positions may have fewer heads in k and v than in q.
  TraceId attention(TraceId q, TraceId k, TraceId v, const AttentionSettings& settings);
  /// A layer of graph.json, on x with its batch and then its channels first.
  TraceId layer(const FieldValues& settings, TraceId x,
                const std::map<std::string, TraceId>& parameters = {},
                std::map<std::string, GivenWeight> buffers = {});
  TraceId layer(const Fields& settings, TraceId x, const std::map<std::string, TraceId>& parameters,
                std::map<std::string, GivenWeight> buffers);

  /// Its first axis is the batch, unless it is a scalar.
  void add_output(const std::string& name, TraceId x) { outputs_.emplace_back(name, x); }

  [[nodiscard]] const std::vector<std::pair<std::string, TraceId>>& outputs() const {
    return outputs_;
  }
  [[nodiscard]] const std::vector<TraceNode>& nodes() const { return nodes_; }
  /// Adding a node may move it.
  [[nodiscard]] const TraceNode& operator[](TraceId id) const { return nodes_.at(id); }
  [[nodiscard]] Dims dims(TraceId id) const { return nodes_.at(id).dims; }
  [[nodiscard]] int rank(TraceId id) const { return static_cast<int>(nodes_.at(id).dims.size()); }
  /// The value of a constant that is the same everywhere.
  [[nodiscard]] std::optional<float> uniform_value(TraceId id) const;
  /// By node: whether an output depends on it.
  [[nodiscard]] std::vector<bool> nodes_in_use() const;
  /// The names of the inputs and weights to which a node passes a gradient.
  [[nodiscard]] std::vector<std::string> learners_behind(TraceId id) const;
  /// Whether an output depends on random numbers.
  [[nodiscard]] bool draws() const;
  /// For messages.
  [[nodiscard]] std::string where(const std::string& module) const;
  [[nodiscard]] Dims broadcast(Dims a, Dims b) const;

  /// Adds the node as it is.
  TraceId append(traced::Operation operation, std::vector<TraceId> inputs, Dims dims);

 private:
  void require(bool holds, std::string_view operation, const std::vector<TraceId>& operands) const;
  std::optional<TraceId> combine_with_number(traced::Combine kind, TraceId x, TraceId number);

  std::string source_;
  std::string module_;
  std::vector<TraceNode> nodes_;
  std::vector<std::pair<std::string, TraceId>> outputs_;
  std::map<std::string, TraceId> weights_;
  std::multimap<std::size_t, TraceId> constants_;  // By a hash of their values.
};

std::int64_t count_elements(std::span<const std::int64_t> dims);

/// How many batches together have about as many activations as the model has weights. Running more
/// as one would move more than it saves. It is 1 if a layer keeps statistics of each batch.
int batches_worth_joining(const Trace& trace);

/// The layers of a model whose arithmetic is this trace. The first output is the last layer.
std::vector<LayerSpec> layers_of(const Trace& trace);

}  // namespace ooc
