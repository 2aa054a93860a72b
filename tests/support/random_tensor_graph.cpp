// Random graphs on tensors of any rank: matrix products, embeddings, views and norms.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <numeric>

#include "base/random.h"
#include "base/text.h"
#include "tests/support/graphs.h"

namespace ooc::test {
namespace {

/// Tracks shapes by PyTorch's rules, so a wrong shape rule fails to load.
class TensorGenerator {
 public:
  explicit TensorGenerator(std::uint64_t seed) : random_(Random(seed).fork("tensors")) {}

  GraphText generate() {
    graph_.image = dims_ = random_dims(between(2, kMostRank));
    between(0, 2) == 0 ? add_embedding() : add(R"("op": "identity")");
    add_linear(between(2, rank() == 2 ? 90 : 12));
    constexpr std::array kKinds{&TensorGenerator::add_matmul,  &TensorGenerator::add_matmul,
                                &TensorGenerator::add_permute, &TensorGenerator::add_reshape,
                                &TensorGenerator::add_norm,    &TensorGenerator::add_function};
    for (int count = between(2, 5); count > 0; --count)
      (this->*kKinds[between(0, kKinds.size() - 1)])();
    if (elements() / dims_.back() <= 100 && chance()) add_attention();
    // So many classes make the loss take in the projection.
    const bool has_vocabulary = elements() < 400 && between(0, 2) == 0;
    add_linear(graph_.classes = has_vocabulary ? between(1024, 1100) : between(2, 5));
    Dims order = axes();
    std::rotate(order.begin(), order.end() - 1, order.end());
    permute(order);
    graph_.mask.assign(dims_.begin() + 1, dims_.end());
    if (!has_vocabulary && chance()) graph_.other_loss = R"({"op": "dice", "target": "mask"})";
    graph_.layers = fmt::format("{}", fmt::join(layers_, ",\n"));
    return graph_;
  }

 private:
  int between(int least, int most) {
    return least + static_cast<int>(random_.bits(draws_++) % (most - least + 1));
  }
  bool chance() { return between(0, 1) == 1; }
  [[nodiscard]] int rank() const { return static_cast<int>(dims_.size()); }
  [[nodiscard]] std::string last_name() const { return std::to_string(layers_.size() - 1); }
  void add(const std::string& keys) { layers_.push_back("{" + keys + "}"); }
  [[nodiscard]] Dims axes() const {
    Dims order(dims_.size());
    std::iota(order.begin(), order.end(), 0);
    return order;
  }
  [[nodiscard]] std::int64_t elements() const {
    return std::accumulate(dims_.begin(), dims_.end(), std::int64_t{1}, std::multiplies<>());
  }

  Dims random_dims(int rank) {
    constexpr std::array kLongest{0, 0, 50, 16, 8, 6};
    Dims dims(rank);
    for (std::int64_t& size : dims) size = between(between(0, 5) == 0 ? 1 : 3, kLongest.at(rank));
    return dims;
  }

  void add_embedding() {
    const int classes = between(3, 90);
    graph_.more_inputs = fmt::format(R"(, "ids": {{"shape": {}, "classes": {}}})",
                                     describe_dims(std::span(dims_).first(rank() - 1)), classes);
    add(fmt::format(R"("op": "embedding", "inputs": ["ids"], "embedding_dim": {}{})", dims_.back(),
                    chance() ? R"(, "padding_idx": 1)" : ""));
    add(R"("op": "add", "inputs": ["0", "image"])");
  }

  void add_linear(int outputs) {
    add(fmt::format(R"("op": "linear", "out_features": {}, "bias": {}, "transposed": {})", outputs,
                    chance(), chance()));
    dims_.back() = outputs;
  }

  void permute(const Dims& order) {
    add(R"("op": "permute", "dims": )" + describe_dims(order));
    const Dims before = dims_;
    for (std::size_t axis = 0; axis < order.size(); ++axis) dims_[axis] = before[order[axis]];
  }

  void add_permute() {
    Dims order = axes();
    for (int axis = 1; axis < rank(); ++axis) std::swap(order[axis], order[between(0, axis)]);
    permute(order);
  }

  /// The new sizes need not be splits or products of the old.
  void add_reshape() {
    std::int64_t left = elements();
    dims_.resize(between(2, kMostRank));
    for (std::int64_t& size : dims_) left /= size = std::gcd(left, between(2, 60));
    dims_[between(0, rank() - 1)] *= left;
    add(R"("op": "reshape", "shape": )" + describe_dims(dims_));
  }

  /// By a weight that broadcasts, or as in attention by the tensor's own transpose.
  void add_matmul() {
    const std::string trunk = last_name();
    const std::int64_t rows = dims_[rank() - 2];
    const auto multiply = [&](const std::string& a, const std::string& b) {
      add(fmt::format(R"("op": "matmul", "inputs": ["{}", "{}"])", a, b));
    };
    if (chance() && elements() / dims_.back() * rows < 6000) {
      Dims order = axes();
      std::swap(order[rank() - 2], order.back());
      add(R"("op": "permute", "dims": )" + describe_dims(order));
      multiply(trunk, last_name());
      add(fmt::format(R"("op": "scale", "factor": {})", 1.0 / static_cast<double>(dims_.back())));
      add(R"("op": "softmax", "dim": -1)");
      return multiply(last_name(), trunk);
    }
    Dims shape = dims_;
    for (std::int64_t& size : shape) size = chance() ? size : 1;
    const bool is_left = chance();
    const std::int64_t depth = is_left ? rows : dims_.back();
    const int kept = is_left ? rank() - 2 : rank() - 1;
    shape[is_left ? rank() - 1 : rank() - 2] = depth;
    shape[kept] = dims_[kept] = between(2, static_cast<int>(std::min<std::int64_t>(depth, 20)) + 2);
    add(fmt::format(R"("op": "parameter", "shape": {})", describe_dims(shape)));
    is_left ? multiply(last_name(), trunk) : multiply(trunk, last_name());
    add(R"("op": "tanh")");
  }

  /// The keys may be other positions than the queries.
  void add_attention() {
    dims_ = {elements() / dims_.back(), dims_.back()};
    add(R"("op": "reshape", "shape": )" + describe_dims(dims_));
    const std::string trunk = last_name();
    const std::int64_t keys = chance() ? dims_[0] : between(1, static_cast<int>(dims_[0]));
    add(fmt::format(R"("op": "slice", "start": [0, 0], "stop": [{}, {}])", keys, dims_[1]));
    const std::string source = last_name();
    const bool is_wide = dims_[0] < 12;  // So wide that the heads get cut.
    const int key_heads = is_wide ? 3 : between(1, 3);
    const int heads = key_heads * between(1, 2);
    const int depth = is_wide ? 180 : 2 * between(1, 5);
    const int width = between(1, 9);
    std::vector<std::string> inputs;
    for (const int size : {heads * depth, key_heads * depth, key_heads * width}) {
      add(fmt::format(R"("op": "linear", "inputs": ["{}"], "bias": false, "out_features": {})",
                      inputs.empty() ? trunk : source, size));
      inputs.push_back(last_name());
    }
    if (between(0, 2) == 0) {
      add(fmt::format(R"("op": "parameter", "shape": [{}, {}, {}])", chance() ? heads : 1,
                      chance() ? dims_[0] : 1, keys));
      inputs.push_back(last_name());
    }
    add(fmt::format(
        R"("op": "attention", "inputs": ["{}"], "num_heads": {}, "is_causal": {}, "dropout_p": {}{}{})",
        fmt::join(inputs, R"(", ")"), heads, chance(), chance() ? 0 : 0.25,
        chance() ? fmt::format(R"(, "window": {})", between(2, 20)) : "",
        chance() ? R"(, "rope_theta": 100)" : ""));
    const std::string attended = last_name();
    add(fmt::format(R"("op": "linear", "inputs": ["{}"], "out_features": {})", trunk,
                    dims_[1] = heads * width));
    add(fmt::format(R"("op": "gated", "inputs": ["{}", "{}"])", last_name(), attended));
  }

  void add_norm() {
    const std::string last = describe_dims(std::span(dims_).last(between(1, 2)));
    add(fmt::format(R"("op": "{}", "normalized_shape": {}, "eps": 0.1, "elementwise_affine": {})",
                    chance() ? "layer_norm" : "rms_norm", last, between(0, 3) > 0));
  }

  void add_function() {
    const std::string trunk = last_name();
    const std::array choices{std::string(R"("gelu")"),
                             std::string(R"("dropout", "p": 0.2)"),
                             std::string(R"("randn_like")"),
                             std::string(R"("batch_norm", "eps": 0.1)"),
                             std::string(R"("group_norm", "num_groups": 1, "eps": 0.1)"),
                             fmt::format(R"("softmax", "dim": {})", between(1, rank())),
                             fmt::format(R"("mean", "dims": [{}])", between(0, rank() - 1))};
    add(R"("op": )" + choices.at(between(0, choices.size() - 1)));
    add(fmt::format(R"("op": "add", "inputs": ["{}", "{}"])", trunk, last_name()));
    if (between(0, 3) > 0) return;
    add(fmt::format(R"("op": "concat", "inputs": ["{}", "{}"])", trunk, last_name()));
    dims_.front() *= 2;
  }

  Random random_;
  std::uint64_t draws_ = 0;
  GraphText graph_{.least_batch_size = 2};
  std::vector<std::string> layers_;
  Dims dims_;
};

}  // namespace

GraphText random_tensor_graph(std::uint64_t seed) { return TensorGenerator(seed).generate(); }

}  // namespace ooc::test
