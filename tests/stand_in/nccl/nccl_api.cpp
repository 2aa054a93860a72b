// NCCL, on top of the processes' own transport. Where the real one would hang or mix up messages
// because two ranks make different calls, this reports a violation.
#include <fmt/format.h>
#include <nccl.h>

#include <cstring>

#include "runtime/launch.h"
#include "tests/stand_in/machine.h"

struct ncclComm {  // NOLINT(readability-identifier-naming): NCCL's name.
  ooc::ProcessGroup* processes;
  int card;
};

namespace ooc::stand_in {
namespace {

constexpr int kEveryRank = -1;
constexpr std::string_view kIdText = "the stand-in's";

struct NcclCall {
  const char* name;
  const void* sent;
  std::size_t sent_count;
  void* received;
  std::size_t received_count;
  std::size_t received_start;  ///< Within the sum, or of what is sent within what is received.
  bool sums;
  int root = kEveryRank;
};

ncclResult_t nccl_call(const char* name, const std::function<void(Machine&)>& body) {
  return library_call(name, CallKind::work, ncclInvalidUsage, [&](Machine& machine) {
    body(machine);
    return ncclSuccess;
  });
}

/// The peers are awaited outside the machine's lock, since other streams must go on meanwhile.
ncclResult_t run_collective(const NcclCall& call, ncclDataType_t type, ncclRedOp_t operation,
                            ncclComm_t communicator, cudaStream_t stream) {
  ProcessGroup& processes = *communicator->processes;
  const std::vector<std::string> calls =
      processes.gather(fmt::format("{} {} {}", call.name, call.sent_count, call.root));
  const Access sent{call.sent, call.sent_count * sizeof(float)};
  const Access received{call.received, call.received_count * sizeof(float), true};
  std::vector<float> values(std::max(call.sent_count, call.received_count));
  const ncclResult_t status = nccl_call(call.name, [&](Machine& machine) {
    require(std::ranges::count(calls, calls.front()) == processes.count(),
            "ranks that issue collectives in different orders");
    require(type == ncclFloat32 && operation == ncclSum, "another type or operation");
    require(communicator->card == Machine::current_card(), "a communicator of another card");
    const std::size_t shift = call.received_start * sizeof(float);
    require(!sent.overlaps(received) || (call.sums ? sent.begin() + shift == received.begin()
                                                   : received.begin() + shift == sent.begin()),
            "buffers that overlap, but are not in place");
    const float* const from = machine.memory.floats(communicator->card, sent);
    const bool contributes = call.sums || call.root == kEveryRank || call.root == processes.rank();
    machine.launch(stream, 0, std::array{sent}, [&, from] {
      if (contributes)
        std::copy_n(from, call.sent_count, &values[call.sums ? 0 : call.received_start]);
    });
    machine.streams.synchronize(stream, *machine.lock);
  });
  if (status != ncclSuccess) return status;
  processes.sum(values);
  if (call.sums && call.root != kEveryRank && call.root != processes.rank()) return ncclSuccess;
  return nccl_call("a collective's result", [&](Machine& machine) {
    float* const to = machine.memory.floats(communicator->card, received);
    machine.launch(stream, 0, std::array{received}, [=] {
      std::copy_n(&values[call.sums ? call.received_start : 0], call.received_count, to);
    });
  });
}

}  // namespace
}  // namespace ooc::stand_in

namespace stand_in = ooc::stand_in;

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
extern "C" {

const char* ncclGetErrorString(ncclResult_t /*result*/) { return "invalid usage"; }
ncclResult_t ncclGroupStart() { return ncclSuccess; }
ncclResult_t ncclGroupEnd() { return ncclSuccess; }

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  std::ranges::copy(stand_in::kIdText, std::end(id->internal) - stand_in::kIdText.size());
  return ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm_t* communicator, int count, ncclUniqueId id, int rank) {
  ooc::ProcessGroup& processes = ooc::current_processes();
  const int card = stand_in::Machine::current_card();
  const int sharers = processes.count_local_with(std::to_string(card));
  return stand_in::nccl_call(__func__, [&](stand_in::Machine& /*machine*/) {
    stand_in::require(count == processes.count() && rank == processes.rank(),
                      "another rank or count");
    stand_in::require(std::string_view(id.internal, sizeof(id)).ends_with(stand_in::kIdText),
                      "an id that is not the first rank's");
    stand_in::require(sharers == 1, "two ranks on one card");
    *communicator = new ncclComm{&processes, card};
  });
}

ncclResult_t ncclCommAbort(ncclComm_t communicator) {
  delete communicator;
  return ncclSuccess;
}

ncclResult_t ncclAllReduce(const void* sent, void* received, size_t count, ncclDataType_t type,
                           ncclRedOp_t operation, ncclComm_t communicator, cudaStream_t stream) {
  return stand_in::run_collective({__func__, sent, count, received, count, 0, true}, type,
                                  operation, communicator, stream);
}

ncclResult_t ncclReduce(const void* sent, void* received, size_t count, ncclDataType_t type,
                        ncclRedOp_t operation, int root, ncclComm_t communicator,
                        cudaStream_t stream) {
  return stand_in::run_collective({__func__, sent, count, received, count, 0, true, root}, type,
                                  operation, communicator, stream);
}

ncclResult_t ncclBroadcast(const void* sent, void* received, size_t count, ncclDataType_t type,
                           int root, ncclComm_t communicator, cudaStream_t stream) {
  return stand_in::run_collective({__func__, sent, count, received, count, 0, false, root}, type,
                                  ncclSum, communicator, stream);
}

ncclResult_t ncclReduceScatter(const void* sent, void* received, size_t count, ncclDataType_t type,
                               ncclRedOp_t operation, ncclComm_t communicator,
                               cudaStream_t stream) {
  const ooc::ProcessGroup& all = *communicator->processes;
  return stand_in::run_collective(
      {__func__, sent, count * all.count(), received, count, count * all.rank(), true}, type,
      operation, communicator, stream);
}

ncclResult_t ncclAllGather(const void* sent, void* received, size_t count, ncclDataType_t type,
                           ncclComm_t communicator, cudaStream_t stream) {
  const ooc::ProcessGroup& all = *communicator->processes;
  return stand_in::run_collective(
      {__func__, sent, count, received, count * all.count(), count * all.rank(), false}, type,
      ncclSum, communicator, stream);
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
