// The group of processes, and a transport that is written in Python.
#include "python/process_bindings.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

#include <cstdlib>
#include <numeric>

#include "ooc/error.h"
#include "runtime/launch.h"

namespace ooc::python {
namespace {

namespace nb = nanobind;

/// See TorchTransport in ooc/_processes.py.
class PythonTransport final : public Transport {
 public:
  explicit PythonTransport(nb::object link)
      : link_(std::move(link)),
        rank_(nb::cast<int>(link_.attr("rank"))),
        processes_(nb::cast<int>(link_.attr("processes"))) {}
  PythonTransport(const PythonTransport&) = delete;
  PythonTransport& operator=(const PythonTransport&) = delete;
  ~PythonTransport() override {
    const nb::gil_scoped_acquire gil;
    link_.reset();
  }

  [[nodiscard]] int rank() const override { return rank_; }
  [[nodiscard]] int processes() const override { return processes_; }
  [[nodiscard]] const char* name() const override { return "torch.distributed"; }

  void all_to_all(Parcels sent, Parcels received) override { call("all_to_all", sent, received); }
  void all_gather(Parcels parcels) override { call("all_gather", parcels); }

  std::vector<Pulse> share_pulse(Pulse own) override {
    const nb::gil_scoped_acquire gil;
    using Pair = std::pair<std::int64_t, std::int64_t>;
    std::vector<Pulse> pulses;
    for (const Pair& pulse :
         nb::cast<std::vector<Pair>>(link_.attr("share_pulse")(own.beats, own.collectives)))
      pulses.push_back({pulse.first, pulse.second});
    return pulses;
  }

  [[noreturn]] void abort() override { std::_Exit(EXIT_FAILURE); }

 private:
  static nb::object as_pair(Parcels parcels) {
    const std::vector sizes(parcels.sizes.begin(), parcels.sizes.end());
    constexpr int kWritable = 0x200;  // PyBUF_WRITE, which older stable interfaces do not name.
    return nb::make_tuple(nb::steal(PyMemoryView_FromMemory(
                              reinterpret_cast<char*>(parcels.data),
                              std::accumulate(sizes.begin(), sizes.end(), 0), kWritable)),
                          sizes);
  }

  template <class... All>
  void call(const char* method, All... parcels) {
    const nb::gil_scoped_acquire gil;
    try {
      link_.attr(method)(as_pair(parcels)...);
    } catch (const nb::python_error& error) {
      throw RunError(std::string("another process has ended, or cannot be reached: ") +
                     nb::str(error.value()).c_str());
    }
  }

  nb::object link_;
  int rank_;
  int processes_;
};

}  // namespace

void bind_processes(nb::module_& module) {
  using WithoutGil = nb::call_guard<nb::gil_scoped_release>;
  module.def("join_processes", [](nb::object link) {
    auto transport = std::make_unique<PythonTransport>(std::move(link));
    const nb::gil_scoped_release released;
    join_processes(std::move(transport));
  });
  module.def("leave_processes", &leave_processes, WithoutGil());
  module.def("leads_processes", &leads_processes);
  module.def(
      "count_processes", [] { return current_processes().count(); }, WithoutGil());
  module.def("write_once", [](const std::filesystem::path& path, const nb::callable& write) {
    const nb::gil_scoped_release released;
    const bool writes = current_processes().is_writer_of(path);
    current_processes().together([&] {
      const nb::gil_scoped_acquire gil;
      if (writes) write();
    });
  });
}

}  // namespace ooc::python
