// Numbers in double precision that remember how they were computed, and so have gradients.
#pragma once

#include <cmath>
#include <functional>
#include <map>
#include <vector>

namespace ooc::test {

class Tape;

/// With no tape, it is a constant.
struct Number {
  Number(double constant = 0) : value(constant) {}  // NOLINT(google-explicit-constructor)

  double value;
  Tape* tape = nullptr;
  std::size_t place = 0;
};

class Tape {
 public:
  /// A new number, with its derivatives by up to two others.
  Number record(double value, const Number& a = {}, double by_a = 0, const Number& b = {},
                double by_b = 0) {
    Number result(value);
    result.tape = this;
    result.place = entries_.size();
    entries_.push_back({a.place, b.place, by_a, by_b});
    return result;
  }

  /// For sums too long to record: `pass_on` runs once the gradients of all later numbers are whole.
  void before_next(std::function<void()> pass_on) { hooks_[entries_.size()] = std::move(pass_on); }

  void differentiate(const Number& loss) {
    gradients_.assign(entries_.size(), 0);
    gradient(loss) = 1;
    auto hook = hooks_.rbegin();
    for (std::size_t place = entries_.size() - 1; place > 0; --place) {
      const Entry& entry = entries_[place];
      if (gradients_[place] != 0) {
        gradients_[entry.a] += entry.by_a * gradients_[place];
        gradients_[entry.b] += entry.by_b * gradients_[place];
      }
      if (hook != hooks_.rend() && hook->first == place) (hook++)->second();
    }
  }
  double& gradient(const Number& x) { return gradients_[x.place]; }

 private:
  struct Entry {
    std::size_t a = 0, b = 0;
    double by_a = 0, by_b = 0;
  };
  std::vector<Entry> entries_{1};  // The first stands for all constants.
  std::vector<double> gradients_;
  std::map<std::size_t, std::function<void()>> hooks_;
};

inline Number derived(double value, const Number& a, double by_a, const Number& b = {},
                      double by_b = 0) {
  Tape* const tape = a.tape != nullptr ? a.tape : b.tape;
  return tape == nullptr ? Number(value) : tape->record(value, a, by_a, b, by_b);
}

inline Number operator+(const Number& a, const Number& b) {
  return derived(a.value + b.value, a, 1, b, 1);
}
inline Number operator-(const Number& a, const Number& b) {
  return derived(a.value - b.value, a, 1, b, -1);
}
inline Number operator*(const Number& a, const Number& b) {
  return derived(a.value * b.value, a, b.value, b, a.value);
}
inline Number operator/(const Number& a, const Number& b) {
  return derived(a.value / b.value, a, 1 / b.value, b, -a.value / b.value / b.value);
}
inline Number exp(const Number& x) { return derived(std::exp(x.value), x, std::exp(x.value)); }
inline Number log(const Number& x) { return derived(std::log(x.value), x, 1 / x.value); }
inline Number log1p(const Number& x) { return derived(std::log1p(x.value), x, 1 / (1 + x.value)); }
inline Number pow(const Number& x, double power) {
  return derived(std::pow(x.value, power), x, power * std::pow(x.value, power - 1));
}
inline Number tanh(const Number& x) {
  return derived(std::tanh(x.value), x, 1 - std::pow(std::tanh(x.value), 2));
}
inline Number erf(const Number& x) {
  return derived(std::erf(x.value), x, M_2_SQRTPI * std::exp(-x.value * x.value));
}

}  // namespace ooc::test
