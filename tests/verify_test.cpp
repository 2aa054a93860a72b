// The verifier must reject every plan that a small fault makes unsafe.
#include "scheduler/verify.h"

#include <gmock/gmock.h>

#include "ooc/error.h"
#include "tests/support/graphs.h"
#include "tests/support/rig.h"

namespace ooc::test {
namespace {

using testing::HasSubstr;

class Verifier : public testing::Test {
 protected:
  Verifier() : plan(make_plans(small_unet().model(), {Backend::cpu, 1, 8192, 0.5, 0.4}).plans[0]) {}

  static std::string verdict(const Plan& candidate) {
    try {
      verify(candidate, kUnlimited, kUnlimited);
    } catch (const InternalError& error) {
      return error.what();
    }
    return "accepted";
  }

  /// Whoever waited for the command inherits its waits, so that the loss is the only fault.
  static void drop(Schedule& schedule, int index) {
    const Command dropped = schedule[index];
    schedule.erase(schedule.begin() + index);
    for (Command& command : schedule) {
      const bool waited = command.waits[dropped.stream] == index;
      if (waited) command.waits[dropped.stream] = kNoCommand;
      for (const Stream stream : kStreams) {
        int& wait = command.waits[stream];
        if (waited) wait = std::max(wait, dropped.waits[stream]);
        if (wait > index) --wait;
      }
    }
  }

  Plan plan;
};

TEST_F(Verifier, AcceptsThePlannersPlanWhichUsesEveryStream) {
  EXPECT_EQ(verdict(plan), "accepted");
  for (const Stream stream : kLocalStreams) {
    EXPECT_GT(std::ranges::count(plan.body, stream, &Command::stream), 0);
  }
}

TEST_F(Verifier, RejectsAnyWaitRemoved) {
  int removed = 0;
  for (Schedule* schedule : {&plan.prologue, &plan.body, &plan.epilogue}) {
    for (Command& command : *schedule) {
      for (int& wait : command.waits.values) {
        if (wait == kNoCommand) continue;
        const int original = std::exchange(wait, kNoCommand);
        ASSERT_NE(verdict(plan), "accepted") << "without the wait for " << original;
        wait = original;
        ++removed;
      }
    }
  }
  EXPECT_GT(removed, 100);
}

TEST_F(Verifier, RejectsAnyLoadOrTaskDropped) {
  for (int index = 0; index < std::ssize(plan.body); ++index) {
    const Stream stream = plan.body[index].stream;
    if (stream != Stream::compute && !is_load(stream)) continue;
    Plan faulty = plan;
    drop(faulty.body, index);
    ASSERT_NE(verdict(faulty), "accepted") << "without command " << index;
  }
}

TEST_F(Verifier, RejectsStateThatNeverGoesHome) {
  ASSERT_FALSE(plan.epilogue.empty());
  plan.epilogue.pop_back();
  EXPECT_THAT(verdict(plan), HasSubstr("never reaches its home"));
}

TEST_F(Verifier, RejectsAnOutputOverAnInput) {
  const TaskGraph& graph = *plan.graph;
  for (int task = 0; task < std::ssize(graph.tasks); ++task) {
    if (graph.uses_of(task).size() < 2) continue;
    Plan faulty = plan;
    faulty.use_addresses[graph.first_use[task]] = plan.use_addresses[graph.first_use[task + 1] - 1];
    ASSERT_NE(verdict(faulty), "accepted") << "task " << task;
  }
}

TEST_F(Verifier, RejectsRangesThatOverlapOnlyInPart) {
  // In core each weight keeps one address, with the next tile right behind it. Moving one up by
  // the least step, consistently, leaves the overlap as the only fault.
  plan = make_plans(small_unet().model(), {}).plans[0];
  const auto upload = std::ranges::find_if(plan.prologue, [&](const Command& command) {
    return plan.graph->tensor_of(command.subject).name == "b.weight";
  });
  const TileId tile = upload->subject;
  for (Schedule* schedule : {&plan.prologue, &plan.epilogue}) {
    std::ranges::find(*schedule, tile, &Command::subject)->near += kDeviceAlignment;
  }
  for (std::size_t use = 0; use < plan.use_addresses.size(); ++use) {
    if (plan.graph->uses[use].tile == tile) plan.use_addresses[use] += kDeviceAlignment;
  }
  EXPECT_THAT(verdict(plan), HasSubstr("holds something else"));
}

TEST_F(Verifier, RejectsAnUpdateBeforeItsLastReader) {
  plan = make_plans(small_unet().model(), {}).plans[0];
  const auto updates_weight = [&](const Command& command) {
    if (command.stream != Stream::compute) return false;
    const Use& output = plan.graph->uses_of(command.subject).front();
    return plan.graph->tensor_of(output.tile).name == "b.weight";
  };
  const auto update = std::ranges::find_if(plan.body, updates_weight);
  std::swap(update->subject, std::prev(update)->subject);
  EXPECT_THAT(verdict(plan), HasSubstr("wrong version"));
}

TEST_F(Verifier, RejectsADeadlock) {
  const auto first = [&](Stream stream) {
    return std::ranges::find(plan.body, stream, &Command::stream);
  };
  first(Stream::upload)->waits[Stream::download] =
      static_cast<int>(first(Stream::download) - plan.body.begin());
  EXPECT_THAT(verdict(plan), HasSubstr("deadlock"));
}

TEST_F(Verifier, RejectsAddressesPastTheReservationOrTheBudget) {
  EXPECT_THROW(verify(plan, plan.device_bytes - 1, plan.host_bytes), InternalError);
  EXPECT_THROW(verify(plan, plan.device_bytes, plan.host_bytes - 1), InternalError);
  for (Bytes Plan::*bytes : {&Plan::device_bytes, &Plan::host_bytes, &Plan::disk_bytes}) {
    Plan faulty = plan;
    faulty.*bytes -= 1;
    EXPECT_THAT(verdict(faulty), HasSubstr("out of range"));
  }
}

}  // namespace
}  // namespace ooc::test
