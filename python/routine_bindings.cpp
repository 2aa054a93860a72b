#include "python/routine_bindings.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/set.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <cstring>
#include <tuple>

#include "formats/json/json_file.h"
#include "ooc/error.h"
#include "platform/system.h"
#include "python/source.h"
#include "train/shared_engine.h"

namespace ooc::python {
namespace {

namespace nb = nanobind;

using Unlocked = nb::call_guard<nb::gil_scoped_release>;

/// It keeps the array alive. The pages of a mapped file leave the process after each use.
Source source_for_argument(const nb::ndarray<std::uint8_t, nb::c_contig, nb::device::cpu>& array,
                           bool is_mapped) {
  const auto part_at = [array](Bytes offset, std::size_t count) {
    if (offset + count > array.size()) throw InternalError("an argument is smaller than planned");
    return std::as_writable_bytes(std::span(array.data() + offset, count));
  };
  const auto read = [=](Bytes offset, std::span<std::byte> bytes) {
    const std::span<std::byte> part = part_at(offset, bytes.size());
    std::memcpy(bytes.data(), part.data(), part.size());
    if (is_mapped) platform::release_mapped_pages(part);
  };
  const auto write = [=](Bytes offset, std::span<const std::byte> bytes) {
    const std::span<std::byte> part = part_at(offset, bytes.size());
    std::memcpy(part.data(), bytes.data(), part.size());
    if (is_mapped) platform::release_mapped_pages(part);
  };
  return {std::make_shared<WeightSource>(WeightSource{.read = read, .write = write})};
}

/// A forked worker of a DataLoader has none of the threads and arenas that it would release.
class OwnEngine {
 public:
  explicit OwnEngine(const Options& options) : engine_(std::make_unique<SharedEngine>(options)) {}
  OwnEngine(const OwnEngine&) = delete;
  OwnEngine& operator=(const OwnEngine&) = delete;
  ~OwnEngine() {
    if (platform::process_id() != process_) std::ignore = engine_.release();
  }

  SharedEngine* operator->() const { return engine_.get(); }

 private:
  std::unique_ptr<SharedEngine> engine_;
  int process_ = platform::process_id();
};

/// With the keys of `ooc-run --json`.
nb::dict summary_of(const Routine& routine) {
  const PlanSummary& summary = routine.summary;
  nb::dict traffic;
  traffic["to_device"] = summary.traffic.to_device;
  traffic["to_host"] = summary.traffic.to_host;
  traffic["disk_read"] = summary.traffic.disk_read;
  traffic["disk_write"] = summary.traffic.disk_write;
  nb::dict fields;
  fields["backend"] = summary.backend == Backend::cuda ? "cuda" : "cpu";
  fields["tasks"] = summary.tasks;
  fields["in_core_bytes"] = summary.in_core_bytes;
  fields["minimum_device_bytes"] = summary.minimum_device_bytes;
  fields["minimum_host_bytes"] = summary.minimum_host_bytes;
  fields["device_bytes"] = summary.device_bytes;
  fields["host_bytes"] = summary.host_bytes;
  fields["disk_bytes"] = summary.disk_bytes;
  fields["traffic"] = traffic;
  fields["predicted_step_seconds"] = summary.predicted_step_seconds;
  fields["predicted_in_core_seconds"] = summary.predicted_in_core_seconds;
  return fields;
}

void run_routine(const OwnEngine& engine, const std::shared_ptr<Routine>& routine, std::size_t pass,
                 const std::map<std::string, Source>& sources, const Frame& frame,
                 const StepInputs& inputs) {
  Arguments arguments;
  for (const auto& [name, source] : sources) arguments[name] = source.elements;
  engine->run(routine, pass, std::move(arguments), frame, inputs);
}

}  // namespace

void bind_routines(nb::module_& module) {
  using Self = const OwnEngine&;
  module.def("source_for_argument", &source_for_argument);
  nb::class_<StepInputs>(module, "StepInputs")
      .def(nb::init<>())
      .def_rw("learning_rate", &StepInputs::learning_rate)
      .def_rw("step", &StepInputs::step)
      .def_rw("random_key", &StepInputs::random_key)
      .def_rw("momentum", &StepInputs::momentum, nb::for_setter(nb::arg().none()));
  nb::class_<Frame>(module, "Frame").def("disk_bytes", &Frame::disk_bytes);
  nb::class_<Routine>(module, "Routine")
      .def("summary", &summary_of)
      .def_ro("arguments", &Routine::arguments)
      .def_ro("gradient_sizes", &Routine::gradient_sizes)
      .def_ro("counters", &Routine::counters)
      .def_ro("frame_bytes", &Routine::frame_bytes)
      .def_ro("was_remembered", &Routine::was_remembered);
  nb::class_<FramePool>(module, "FramePool")
      .def("claim_ram", &FramePool::claim_ram)
      .def("release_ram", &FramePool::release_ram)
      .def("ram_bytes", &FramePool::ram_bytes)
      .def("disk_bytes", &FramePool::disk_bytes);
  nb::class_<OwnEngine>(module, "SharedEngine")
      .def(nb::init<const Options&>(), Unlocked())
      .def(
          "plan_call",
          [](Self self, const Trace& trace, bool learns, bool uses_bf16) {
            return self->plan_call(trace, learns, uses_bf16);
          },
          Unlocked())
      .def(
          "plan_optimizer",
          [](Self self, const std::string& json, const std::vector<Dims>& parameters) {
            return self->plan_optimizer(parse_json(json, "the optimizer"), parameters);
          },
          Unlocked())
      .def("pool", [](Self self) { return self->pool(); })
      .def(
          "make_frame",
          [](Self self, Bytes bytes) { return std::make_shared<Frame>(self->pool(), bytes); },
          Unlocked())
      .def("run", &run_routine, Unlocked());
}

}  // namespace ooc::python
