#include "runtime/processes.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "base/hints.h"
#include "ooc/error.h"
#include "platform/system.h"
#include "runtime/device.h"
#include "runtime/watchdog.h"

namespace ooc {
namespace {

/// In place of a caller's line.
constexpr int kHasFinished = -1;

std::byte* as_parcel(float* values) { return reinterpret_cast<std::byte*>(values); }

/// A letter for its type, and then its message.
std::string encode_failure(const std::exception& error) {
  const char kind = dynamic_cast<const InputError*>(&error) != nullptr    ? 'i'
                    : dynamic_cast<const BudgetError*>(&error) != nullptr ? 'b'
                                                                          : 'r';
  return kind + with_hints(error);
}

[[noreturn]] void throw_failure(const std::string& encoded, std::ptrdiff_t rank) {
  const std::string message = fmt::format("in process {}, {}", rank, encoded.substr(1));
  if (encoded.front() == 'i') throw InputError(message);
  if (encoded.front() == 'b') throw BudgetError(message);
  throw RunError(message);
}

}  // namespace

void Device::exchange(const Message& message, ProcessGroup& processes) {
  processes.exchange(message);
}

ProcessGroup::ProcessGroup() = default;
ProcessGroup::~ProcessGroup() = default;

ProcessGroup::ProcessGroup(std::unique_ptr<Transport> transport,
                           std::optional<double> timeout_seconds)
    : transport_(std::move(transport)),
      watchdog_(timeout_seconds ? std::make_unique<Watchdog>(*transport_, *timeout_seconds)
                                : nullptr),
      rank_(transport_->rank()),
      machines_(transport_->processes()) {
  machines_ = gather(platform::host_name());
}

const char* ProcessGroup::transport_name() const { return transport_ ? transport_->name() : ""; }

int ProcessGroup::local_rank() const {
  return static_cast<int>(
      std::count(machines_.begin(), machines_.begin() + rank_, machines_[rank_]));
}

int ProcessGroup::local_count() const {
  return static_cast<int>(std::ranges::count(machines_, machines_[rank_]));
}

int ProcessGroup::count_local_with(const std::string& text) {
  const std::string own = machines_[rank_] + '\n' + text;
  return static_cast<int>(std::ranges::count(gather(own), own));
}

void ProcessGroup::watched(const std::function<void()>& collective, bool is_patient) {
  if (!watchdog_) return collective();
  watchdog_->begin_wait(is_patient);
  const std::unique_ptr<Watchdog, void (*)(Watchdog*)> end(watchdog_.get(),
                                                           [](Watchdog* dog) { dog->end_wait(); });
  collective();
}

void ProcessGroup::all_gather(std::byte* data, std::span<const int> sizes) {
  if (count() > 1) watched([&] { transport_->all_gather({data, sizes}); });
}

/// Every call on the host starts with one, so calls that do not match cannot be mistaken.
struct ProcessGroup::Header {
  int place = 0;
  int size = 0;
  std::array<char, 24> short_text{};
};

std::vector<ProcessGroup::Header> ProcessGroup::gather_headers(const Header& own, bool is_patient) {
  std::vector all(count(), own);
  const std::vector sizes(count(), static_cast<int>(sizeof(Header)));
  if (count() > 1)
    watched(
        [&] {
          transport_->all_gather({reinterpret_cast<std::byte*>(all.data()), sizes});
        },
        is_patient);
  return all;
}

void ProcessGroup::exchange(const Message& message) {
  if (count() == 1) return;
  std::vector<int> sizes(count());
  for (int rank = 0; rank < count(); ++rank)
    sizes[rank] = message.elements_of(rank, count()).size() * static_cast<int>(sizeof(float));
  if (message.collective != Collective::all_gather) {
    const Range own = message.elements_of(rank_, count());
    const std::ptrdiff_t length = own.size();
    received_.resize(
        std::max<std::size_t>({received_.size(), static_cast<std::size_t>(length * count()), 1}));
    watched([&] {
      transport_->all_to_all({as_parcel(message.data), sizes},
                             {as_parcel(received_.data()), std::vector(count(), sizes[rank_])});
    });
    float* const total = message.data + own.begin;
    for (int rank = 1; rank < count(); ++rank) {
      const float* const earlier = rank == 1 ? received_.data() : total;
      std::transform(earlier, earlier + length, received_.data() + rank * length, total,
                     std::plus<>());
    }
  }
  if (message.collective != Collective::reduce_scatter) all_gather(as_parcel(message.data), sizes);
}

void ProcessGroup::sum(std::span<float> values) {
  constexpr std::size_t kMostAtOnce = 1 << 16;
  gather({});
  for (std::size_t first = 0; first < values.size(); first += kMostAtOnce) {
    exchange({Collective::all_reduce, &values[first],
              static_cast<int>(std::min(kMostAtOnce, values.size() - first))});
  }
}

void ProcessGroup::sum(std::span<double> values) {
  const std::vector<std::string> all =
      gather({reinterpret_cast<const char*>(values.data()), values.size_bytes()});
  std::ranges::fill(values, 0);
  std::vector<double> terms(values.size());
  for (const std::string& bytes : all) {
    bytes.copy(reinterpret_cast<char*>(terms.data()), values.size_bytes());
    std::ranges::transform(values, terms, values.begin(), std::plus<>());
  }
}

void ProcessGroup::send_to_leader(std::span<float> values, int from) {
  if (from == 0) return;
  std::vector<int> sent(count());
  std::vector<int> received(count());
  if (rank_ == from) sent[0] = static_cast<int>(values.size_bytes());
  if (rank_ == 0) received[from] = static_cast<int>(values.size_bytes());
  float nothing = 0;
  watched([&] {
    transport_->all_to_all({as_parcel(is_leader() ? &nothing : values.data()), sent},
                           {as_parcel(is_leader() ? values.data() : &nothing), received});
  });
}

void ProcessGroup::broadcast(std::span<float> values, int from) {
  constexpr std::size_t kMostAtOnce = 1 << 24;
  gather({});
  std::vector<int> sizes(count());
  for (std::size_t first = 0; first < values.size(); first += kMostAtOnce) {
    sizes[from] = static_cast<int>(std::min(kMostAtOnce, values.size() - first) * sizeof(float));
    all_gather(as_parcel(&values[first]), sizes);
  }
}

std::vector<std::string> ProcessGroup::gather(const std::string& text, int place) {
  Header own{place, static_cast<int>(text.size())};
  text.copy(own.short_text.data(), own.short_text.size());
  const std::vector<Header> headers = gather_headers(own);
  std::vector<int> sizes;
  std::vector<std::string> texts;
  for (const Header& header : headers) {
    if (header.place != place) {
      throw RunError(fmt::format(
          "process {} {}. All must make the same calls in the same order, also to save, predict or "
          "evaluate, and must stop at the same step.",
          sizes.size(),
          header.place == kHasFinished ? "has come to its end before this one"
                                       : fmt::format("is in another call than process {}", rank_)));
    }
    sizes.push_back(header.size);
    texts.emplace_back(header.short_text.data(),
                       std::min<std::size_t>(header.size, own.short_text.size()));
  }
  if (std::ranges::max(sizes) <= std::ssize(own.short_text)) return texts;
  const auto start_of = [&](int rank) {
    return std::accumulate(sizes.begin(), sizes.begin() + rank, 0);
  };
  std::string all(start_of(count()), ' ');
  all.replace(start_of(rank_), text.size(), text);
  all_gather(reinterpret_cast<std::byte*>(all.data()), sizes);
  for (int rank = 0; rank < count(); ++rank) texts[rank] = all.substr(start_of(rank), sizes[rank]);
  return texts;
}

void ProcessGroup::together(const std::function<void()>& work, int place) {
  if (count() == 1) return work();
  std::exception_ptr thrown;
  std::string failure;
  try {
    work();
  } catch (const std::exception& error) {
    thrown = std::current_exception();
    failure = encode_failure(error);
  }
  const std::vector<std::string> failures = gather(failure, place);
  if (thrown && std::ranges::count(failures, failure) == count()) std::rethrow_exception(thrown);
  const auto first = std::ranges::find_if_not(failures, &std::string::empty);
  if (first != failures.end()) throw_failure(*first, first - failures.begin());
}

void ProcessGroup::in_leader(const std::function<void()>& work, int place) {
  together(
      [&] {
        if (is_leader()) work();
      },
      place);
}

void ProcessGroup::require_same(const std::string& text, std::string_view subject,
                                std::string_view advice, int place) {
  const std::vector<std::size_t> all = gather_values(std::hash<std::string>()(text), place);
  const auto other = std::ranges::find_if(all, [&](std::size_t one) { return one != all.front(); });
  if (other == all.end()) return;
  throw InputError(
      fmt::format("processes 0 and {} differ in {}. {}", other - all.begin(), subject, advice));
}

bool ProcessGroup::is_writer_of(const std::string& path, int place) {
  const std::vector<std::string> paths = gather(path, place);
  return std::ranges::find(paths, path) - paths.begin() == rank_;
}

// Every call of a process that goes on is answered, so that each fails and none waits for ever.
void ProcessGroup::finish() {
  const auto has_finished = [](const Header& header) { return header.place == kHasFinished; };
  while (!std::ranges::all_of(gather_headers({kHasFinished}, /*is_patient=*/true), has_finished)) {
  }
}

}  // namespace ooc
