#include "train/spread_state.h"

namespace ooc {
namespace {

std::optional<OwnRows> own_rows_of(const Engine& engine, const StateSpec& spec) {
  return spec.spread == Spread::own_rows ? engine.division().own_rows(spec.shape) : std::nullopt;
}

/// Calls visit(first element in the home, values) for each run of the values that it holds.
template <class Visit>
void for_each_own_run(const OwnRows& rows, std::int64_t first, std::span<float> values,
                      const Visit& visit) {
  const std::int64_t row = rows.whole.elements() / rows.whole.n;
  const std::int64_t end = first + std::ssize(values);
  for (auto message = static_cast<int>(first / row / rows.message.n);
       message * row * rows.message.n < end; ++message) {
    const Range own = rows.in_message(message);
    const std::int64_t from = std::max(first, own.begin * row);
    const std::int64_t to = std::min(end, own.end * row);
    if (from < to)
      visit((message * rows.tile().n - own.begin) * row + from,
            values.subspan(from - first, to - from));
  }
}

}  // namespace

void write_state(const Engine& engine, const StateSpec& spec, std::int64_t first,
                 std::span<float> values) {
  const Home& home = engine.homes().of(Role::state, spec.name);
  const auto write = [&](std::int64_t start, std::span<float> run) {
    engine.write({home, start}, run);
  };
  if (spec.spread == Spread::addend && !engine.processes().is_leader())
    std::ranges::fill(values, 0);
  const std::optional<OwnRows> rows = own_rows_of(engine, spec);
  rows ? for_each_own_run(*rows, first, values, write) : write(first, values);
}

void read_state(const Engine& engine, const StateSpec& spec, std::int64_t first,
                std::span<float> values) {
  const Home& home = engine.homes().of(Role::state, spec.name);
  const auto read = [&](std::int64_t start, std::span<float> run) {
    engine.read({home, start}, run);
  };
  const std::optional<OwnRows> rows = own_rows_of(engine, spec);
  if (rows) std::ranges::fill(values, -0.0F);  // Adding it changes no bit, even of a zero.
  rows ? for_each_own_run(*rows, first, values, read) : read(first, values);
  if (rows || spec.spread == Spread::addend) engine.processes().sum(values);
}

}  // namespace ooc
