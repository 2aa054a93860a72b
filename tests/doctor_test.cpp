#include <gtest/gtest.h>

#include "doctor/repacking.h"
#include "doctor/trials.h"
#include "graph/ops/activation.h"
#include "graph/ops/arithmetic.h"
#include "kernels/cpu/kernels.h"
#include "tests/support/backends.h"
#include "tests/support/files.h"

namespace ooc::test {
namespace {

/// Draws other random numbers than it should, and is otherwise the device that it wraps.
class BadDraws final : public Device {
 public:
  explicit BadDraws(std::unique_ptr<Device> inner) : inner_(std::move(inner)) {}

  void launch(const Call& call) override {
    Call altered = call;
    ++altered.step.random_key;
    inner_->launch(altered);
  }

  [[nodiscard]] Target target() const override { return inner_->target(); }
  [[nodiscard]] std::optional<Bytes> free_bytes() const override { return inner_->free_bytes(); }
  Arenas reserve(Bytes device, Bytes host) override { return inner_->reserve(device, host); }
  void copy(Stream stream, std::byte* device, std::byte* host, const Runs& runs) override {
    inner_->copy(stream, device, host, runs);
  }
  void call_back(Stream stream, std::function<void()> function) override {
    inner_->call_back(stream, function);
  }
  void record(Event event) override { inner_->record(event); }
  void wait(Stream stream, Event event) override { inner_->wait(stream, event); }
  void synchronize(Event event) override { inner_->synchronize(event); }

 private:
  std::unique_ptr<Device> inner_;
};

OOC_BACKEND_SUITE(Doctor);

TEST_P(Doctor, ReachesEveryKernelAndBlamesOnlyTheWrongOne) {
  const doctor::Deviations deviations = doctor::compare_kernels(
      {GetParam()}, [](auto device) { return std::make_unique<BadDraws>(std::move(device)); });
  for (const std::string_view name : kernels::cpu::kernel_names()) {
    const doctor::Deviation& deviation = deviations.at(name);
    if (name == Dropout::kName || name == RandomNoise::kName) {
      EXPECT_GT(deviation.relative(), 0.1);
    } else {
      EXPECT_LE(deviation.relative(), 1e-4) << name;
    }
  }
}

TEST(DoctorsReference, TakesViewsOfAnyStrides) {
  const Box box = Box::of({1, 1, 2, 3});
  std::array<float, 6> planar{0, 1, 10, 11, 20, 21};
  std::array<float, 6> packed{100, 200, 300, 400, 500, 600};
  std::array<float, 9> spaced{};
  const Add add;
  doctor::execute_repacked(
      {&add,
       3,
       {View::dense(planar.data(), box, Layout::channels_first), View::dense(packed.data(), box),
        View(spaced.data(), box, {0, 0, 1, 3})}});
  EXPECT_EQ(spaced, (std::array<float, 9>{100, 401, 0, 210, 511, 0, 320, 621, 0}));
}

TEST_P(Doctor, ItsOutOfCoreRunUsesAllThreeTiers) {
  const TemporaryFolder folder;
  const doctor::SpillTrial trial =
      doctor::compare_out_of_core({.backend = GetParam(), .spill_dir = folder.path()});
  EXPECT_LT(trial.plan.device_bytes, trial.plan.in_core_bytes / 4);
  EXPECT_GT(trial.plan.traffic.disk_read, 0);
  EXPECT_LE(trial.loss_deviation, 2e-5);
}

}  // namespace
}  // namespace ooc::test
