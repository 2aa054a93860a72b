// ooc._core: a Session of one step, for the Python package to build on. The package keeps two
// threads out of one session, and checks shapes.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>
#include <unistd.h>

#include <tuple>
#include <utility>

#include "ooc/error.h"
#include "ooc/onnx.h"
#include "ooc/session.h"
#include "python/array_reader.h"
#include "python/process_bindings.h"
#include "python/routine_bindings.h"
#include "python/trace_bindings.h"
#include "storage/hdf5_exit.h"
#include "train/planning.h"

namespace ooc::python {
namespace {

namespace nb = nanobind;

using Floats = nb::ndarray<const float, nb::c_contig, nb::device::cpu>;
using WithoutGil = nb::call_guard<nb::gil_scoped_release>;

/// Messages quote names from files, which need not be UTF-8.
nb::object to_text(std::string_view text) {
  PyObject* const decoded = PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "backslashreplace");
  if (decoded == nullptr) throw nb::python_error();
  return nb::steal(decoded);
}

std::string in_pythons_terms(const Hint& hint) {
  const nb::gil_scoped_acquire gil;
  const nb::object say = nb::module_::import_("ooc._errors").attr("say_hint");
  return nb::cast<std::string>(say(to_text(hint.name), to_text(hint.value), to_text(hint.text)));
}

void raise_as(const char* kind, const Error& error) {
  const nb::object type = nb::module_::import_("ooc._errors").attr(kind);
  PyErr_SetObject(type.ptr(), to_text(error.worded(in_pythons_terms)).ptr());
}

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const InputError& error) {
    raise_as("InputError", error);
  } catch (const BudgetError& error) {
    raise_as("BudgetError", error);
  } catch (const RunError& error) {
    raise_as("RunError", error);
  } catch (const Error& error) {
    raise_as("InternalError", error);
  }
}

nb::ndarray<nb::numpy, float> to_array(HostTensor tensor) {
  const std::vector<std::size_t> shape(tensor.shape.begin(), tensor.shape.end());
  auto values = std::make_unique<std::vector<float>>(std::move(tensor.values));
  const nb::capsule owner(
      values.get(), [](void* owned) noexcept { delete static_cast<std::vector<float>*>(owned); });
  return {values.release()->data(), shape.size(), shape.data(), owner};
}

/// A session that can be closed before Python collects it.
class OpenSession {
 public:
  OpenSession(const Graph& graph, const Options& options, const StepSpec& step)
      : session_(std::make_unique<Session>(graph, options, std::vector{step})) {}
  OpenSession(const OpenSession&) = delete;
  OpenSession& operator=(const OpenSession&) = delete;
  ~OpenSession() { close(); }

  /// A forked worker of a DataLoader has none of the threads and arenas that it would release.
  void close() {
    if (::getpid() == process_) return session_.reset();
    std::ignore = session_.release();
  }

  [[nodiscard]] Session& get() const {
    if (!session_) throw InputError("this session is closed.");
    return *session_;
  }

 private:
  std::unique_ptr<Session> session_;
  pid_t process_ = ::getpid();
};

void bind_options(nb::module_& module) {
  nb::enum_<Backend>(module, "Backend")
      .value("auto", Backend::automatic)
      .value("cpu", Backend::cpu)
      .value("cuda", Backend::cuda);
  nb::enum_<EarlierRun>(module, "EarlierRun")
      .value("refuse", EarlierRun::refuse)
      .value("resume", EarlierRun::resume)
      .value("overwrite", EarlierRun::overwrite);
  nb::class_<Budget>(module, "Budget").def_static("parse", [](const std::string& text) {
    return Budget::parse(text);
  });
  nb::class_<Options>(module, "Options")
      .def(nb::init<>())
      .def_rw("backend", &Options::backend)
      .def_rw("device", &Options::device)
      .def_rw("allow_tf32", &Options::allow_tf32)
      .def_rw("device_memory", &Options::device_memory)
      .def_rw("host_memory", &Options::host_memory)
      .def_rw("spill_dir", &Options::spill_dir)
      .def_rw("batch_size", &Options::batch_size)
      .def_rw("weights", &Options::weights)
      .def_rw("partial_weights", &Options::partial_weights)
      .def_rw("resume", &Options::resume)
      .def_rw("shares", &Options::shares)
      .def_rw("out", &Options::out)
      .def_rw("earlier_run", &Options::earlier_run)
      .def("send_progress_to",
           [](Options& options, std::function<void(double, double)> receive) {
             options.on_progress = std::move(receive);
           })
      .def("send_notices_to", [](Options& options, std::function<void(nb::object)> receive) {
        options.wording = in_pythons_terms;
        options.on_notice = [receive = std::move(receive)](std::string_view text) {
          const nb::gil_scoped_acquire gil;
          receive(to_text(text));
        };
      });
  nb::class_<StepSpec>(module, "StepSpec")
      .def(nb::init<>())
      .def_rw("evaluation_outputs", &StepSpec::evaluation_outputs)
      .def_rw("evaluation_batch_sizes", &StepSpec::evaluation_batch_sizes)
      .def_rw("pauses_at", &StepSpec::pauses_at)
      .def_rw("other_batch_sizes", &StepSpec::other_batch_sizes);
}

void bind_models(nb::module_& module) {
  nb::class_<Graph>(module, "Graph").def_static("parse", &Graph::parse, WithoutGil());
  nb::class_<OnnxPort>(module, "OnnxPort")
      .def_ro("name", &OnnxPort::name)
      .def_ro("shape", &OnnxPort::shape)
      .def_ro("is_channels_last", &OnnxPort::is_channels_last);
  nb::class_<OnnxPorts>(module, "OnnxPorts")
      .def_ro("inputs", &OnnxPorts::inputs)
      .def_ro("outputs", &OnnxPorts::outputs);
  module.def("inspect_onnx", &inspect_onnx, WithoutGil());
}

nb::dict describe(const PlanSummary& summary) {
  nb::dict fields;
  fields["backend"] = summary.backend == Backend::cuda ? "cuda" : "cpu";
  fields["backend_reason"] = to_text(summary.backend_reason);
  fields["parameters"] = summary.parameters;
  fields["in_core_bytes"] = summary.in_core_bytes;
  fields["minimum_device_bytes"] = summary.minimum_device_bytes;
  fields["minimum_host_bytes"] = summary.minimum_host_bytes;
  fields["device_bytes"] = summary.device_bytes;
  fields["host_bytes"] = summary.host_bytes;
  fields["disk_bytes"] = summary.disk_bytes;
  fields["disk_write_bytes"] = summary.traffic.disk_write;
  fields["predicted_step_seconds"] = summary.predicted_step_seconds;
  fields["processes"] = summary.processes;
  fields["rank"] = summary.rank;
  return fields;
}

/// For the benchmarks: what a training step would take on a card, by its profile.
nb::dict simulate_step(const Graph& graph, const Options& options, const std::string& card) {
  const std::shared_ptr<const GraphFile> file = contents_of(graph);
  Network network = build_training_step(file->model, 1);
  PlanRequest request{.programs = {std::move(network.program)},
                      .state = std::move(network.state),
                      .card = &find_card(card)};
  const PlanSummary summary = plan_on_backend(std::move(request), file->memory, options).summary;
  nb::dict fields = describe(summary);
  fields["predicted_in_core_seconds"] = summary.predicted_in_core_seconds;
  fields["tasks"] = summary.tasks;
  return fields;
}

void bind_session(nb::module_& module) {
  module.def("simulate_step", &simulate_step);
  using Path = std::filesystem::path;
  using Self = const OpenSession&;
  nb::class_<OpenSession>(module, "Session")
      .def(nb::init<const Graph&, const Options&, const StepSpec&>(), WithoutGil())
      .def("close", &OpenSession::close, WithoutGil())
      .def("summary", [](Self self) { return describe(self.get().summary()); })
      .def(
          "feed",
          [](Self self, const std::string& input, const AnyArray& values) {
            self.get().feed(input, array_reader(values));
          },
          WithoutGil())
      .def(
          "feed_next",
          [](Self self, const std::string& input, const AnyArray& values) {
            self.get().feed_next(input, array_reader(values));
          },
          WithoutGil())
      .def("take_next", [](Self self) { return self.get().take_next(); })
      .def(
          "switch_to",
          [](Self self, const Graph& graph, int size, bool trains) {
            self.get().switch_to(graph, size, trains);
          },
          WithoutGil())
      .def("report_loss", [](Self self, double loss) { self.get().report_loss(loss); })
      .def("learning_rates", [](Self self) { return self.get().learning_rates(); })
      .def(
          "set_learning_rates",
          [](Self self, const std::vector<double>& rates) { self.get().set_learning_rates(rates); })
      .def("follow_schedule", [](Self self, std::int64_t epochs,
                                 std::int64_t steps) { self.get().follow_schedule(epochs, steps); })
      .def(
          "end_epoch",
          [](Self self, std::optional<double> loss) { return self.get().end_epoch(loss); },
          nb::arg().none(), WithoutGil())
      .def("epochs_done", [](Self self) { return self.get().epochs_done(); })
      .def(
          "finish", [](Self self) { self.get().finish(); }, WithoutGil())
      .def(
          "feed_gradient",
          [](Self self, const std::string& layer, const Floats& values) {
            self.get().feed_gradient(layer, std::span(values.data(), values.size()));
          },
          WithoutGil())
      .def(
          "step", [](Self self) { return self.get().step(); }, WithoutGil())
      .def(
          "update", [](Self self) { return self.get().update(); }, WithoutGil())
      .def(
          "evaluate", [](Self self) { return self.get().evaluate(); }, WithoutGil())
      .def(
          "forward", [](Self self) { return self.get().forward(); }, WithoutGil())
      .def(
          "backward", [](Self self) { self.get().backward(); }, WithoutGil())
      .def("output",
           [](Self self, const std::string& layer) {
             HostTensor tensor;
             {
               const nb::gil_scoped_release released;
               tensor = self.get().output(layer);
             }
             return to_array(std::move(tensor));
           })
      .def("parameter_names", [](Self self) { return self.get().parameter_names(); })
      .def("set_learning_rate", [](Self self, double rate) { self.get().set_learning_rate(rate); })
      .def("steps_done", [](Self self) { return self.get().steps_done(); })
      .def(
          "save_weights", [](Self self, const Path& path) { self.get().save_weights(path); },
          WithoutGil())
      .def(
          "load_weights", [](Self self, const Path& path) { self.get().load_weights(path); },
          WithoutGil())
      .def(
          "load_matching_weights",
          [](Self self, const Path& path) {
            const WeightsReport report = self.get().load_matching_weights(path);
            return std::tuple(report.missing, report.unexpected, report.mismatched);
          },
          WithoutGil())
      .def(
          "save_checkpoint", [](Self self, const Path& path) { self.get().save_checkpoint(path); },
          WithoutGil());
}

}  // namespace
}  // namespace ooc::python

NB_MODULE(_core, module) {  // NOLINT: the macro's own code.
  namespace python = ooc::python;
  ooc::skip_hdf5_exit_handler();
  nanobind::set_leak_warnings(false);  // A trainer may well live until the interpreter ends.
  nanobind::register_exception_translator(python::translate);
  module.attr("__version__") = OOC_VERSION;
  python::bind_options(module);
  python::bind_models(module);
  python::bind_session(module);
  python::bind_processes(module);
  python::bind_traces(module);
  python::bind_routines(module);
}
