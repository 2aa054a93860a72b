#include "python/trace_bindings.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <atomic>
#include <cstring>

#include "base/hints.h"
#include "formats/json/graph_file.h"
#include "formats/json/json_file.h"
#include "model/trace/trace.h"
#include "model/weight_sources.h"
#include "python/source.h"
#include "storage/safetensors.h"

namespace ooc::python {
namespace {

namespace nb = nanobind;

struct WeightsFile {
  std::shared_ptr<const TensorFile> file;
};

/// It keeps the array alive.
Source source_in_memory(const nb::ndarray<const std::uint8_t, nb::c_contig, nb::device::cpu>& bytes,
                        ElementType type) {
  const auto read = [bytes](Bytes offset, std::span<std::byte> part) {
    std::memcpy(part.data(), bytes.data() + offset, part.size());
  };
  return {std::make_shared<WeightSource>(WeightSource{type, read})};
}

GivenWeight given_weight(const std::string& name, const Dims& dims, const Source& source,
                         bool changes) {
  if (changes) return {name, dims, GivenWeight::Use::trained, floats_of(source.elements)};
  return {name, dims, GivenWeight::Use::frozen, {}, source.elements};
}

/// See model/routines.h.
GivenWeight weight_as_argument(const std::string& name, const Dims& dims, ElementType type,
                               bool learns) {
  return {name,
          dims,
          learns ? GivenWeight::Use::trained : GivenWeight::Use::frozen,
          {},
          std::make_shared<WeightSource>(WeightSource{type})};
}

Graph graph_of_trace(const Trace& trace, const std::string& json, int batch_size, bool trains,
                     int joined_batches) {
  static std::atomic<int> serial;
  auto kept = std::make_shared<const Trace>(trace);
  Model model{.layers = layers_of(trace)};
  model.traced = {kept,       [kept](const auto& /*inputs*/) { return kept; },
                  batch_size, trains ? TracedModel::Use::training : TracedModel::Use::evaluation,
                  ++serial,   joined_batches};
  return graph_of(read_graph(parse_json(json, "the graph"), {}, std::move(model)));
}

void bind_weights(nb::module_& module) {
  nb::enum_<ElementType>(module, "ElementType")
      .value("float32", ElementType::f32)
      .value("bfloat16", ElementType::bf16)
      .value("float16", ElementType::f16);
  nb::class_<Source>(module, "Source").def_static("in_memory", &source_in_memory);
  nb::class_<GivenWeight>(module, "Weight")
      .def_static("of", &given_weight)
      .def_static("argument", &weight_as_argument);
  nb::class_<WeightsFile>(module, "WeightsFile")
      .def_static("open",
                  [](const std::filesystem::path& path) {
                    return WeightsFile{std::make_shared<TensorFile>(open_safetensors(path))};
                  })
      .def("shapes",
           [](const WeightsFile& self) {
             std::map<std::string, Dims> shapes;
             for (const auto& [name, tensor] : self.file->tensors) shapes[name] = tensor.dims;
             return shapes;
           })
      .def("source", [](const WeightsFile& self, const std::string& name) {
        return Source{source_in(self.file, name)};
      });
}

void bind_kinds(nb::module_& module) {
  using Kind = Curve::Kind;
  nb::enum_<Kind> curves(module, "Curve");
  for (const auto& [name, kind] :
       std::initializer_list<std::pair<const char*, Kind>>{{"rectifier", Kind::rectifier},
                                                           {"clamp", Kind::clamp},
                                                           {"elu", Kind::elu},
                                                           {"gelu", Kind::gelu},
                                                           {"gelu_by_tanh", Kind::gelu_by_tanh},
                                                           {"silu", Kind::silu},
                                                           {"tanh", Kind::tanh},
                                                           {"sigmoid", Kind::sigmoid},
                                                           {"softplus", Kind::softplus},
                                                           {"hardsigmoid", Kind::hardsigmoid},
                                                           {"hardswish", Kind::hardswish},
                                                           {"mish", Kind::mish},
                                                           {"exp", Kind::exp},
                                                           {"log", Kind::log},
                                                           {"log1p", Kind::log1p},
                                                           {"is_zero", Kind::is_zero},
                                                           {"abs", Kind::abs},
                                                           {"erf", Kind::erf},
                                                           {"floor", Kind::floor},
                                                           {"sin", Kind::sin},
                                                           {"power", Kind::power}}) {
    curves.value(name, kind);
  }
  nb::enum_<traced::Combine>(module, "Combine")
      .value("divide", traced::Combine::divide)
      .value("maximum", traced::Combine::maximum)
      .value("less", traced::Combine::less)
      .value("less_or_equal", traced::Combine::less_or_equal)
      .value("equal", traced::Combine::equal);
  nb::enum_<traced::Reduce>(module, "Reduce")
      .value("sum", traced::Reduce::sum)
      .value("maximum", traced::Reduce::maximum);
}

}  // namespace

void bind_traces(nb::module_& module) {
  bind_weights(module);
  bind_kinds(module);
  nb::class_<Trace>(module, "Trace")
      .def_static("of_module", [] { return Trace("the model"); })
      .def("enter", &Trace::enter)
      .def("dims", &Trace::dims)
      .def("input", &Trace::input)
      .def("learning_input", &Trace::learning_input)
      .def("learners_behind", &Trace::learners_behind)
      .def("draws", &Trace::draws)
      .def("copy", [](const Trace& self) { return self; })
      .def("weight", &Trace::weight)
      .def("constant",
           [](Trace& self, const nb::ndarray<const float, nb::c_contig, nb::device::cpu>& values,
              const Dims& dims) {
             return self.constant({values.data(), values.data() + values.size()}, dims);
           })
      .def("scalar", &Trace::scalar)
      .def("positions", &Trace::positions)
      .def("noise", &Trace::noise)
      .def("reshape", &Trace::reshape)
      .def("expand", &Trace::expand)
      .def("permute", &Trace::permute)
      .def("transpose", &Trace::transpose)
      .def("slice", &Trace::slice)
      .def("concat", &Trace::concat)
      .def("pad", &Trace::pad)
      .def("take", &Trace::take)
      .def("detach", &Trace::detach)
      .def("map",
           [](Trace& self, TraceId x, Curve::Kind kind, float a, float b) {
             return self.map(x, {kind, a, b});
           })
      .def("scale", &Trace::scale)
      .def("combine", &Trace::combine)
      .def("add", &Trace::add)
      .def("multiply", &Trace::multiply)
      .def("select", &Trace::select)
      .def("truncate", &Trace::truncate)
      .def("triangle", &Trace::triangle)
      .def("dropout", &Trace::dropout)
      .def("reduce", &Trace::reduce)
      .def("mean", &Trace::mean)
      .def("running_sum", &Trace::running_sum)
      .def("matmul", &Trace::matmul)
      .def("softmax", &Trace::softmax)
      .def("normalize", &Trace::normalize)
      .def("cross_entropy", &Trace::cross_entropy)
      .def("attention",
           [](Trace& self, TraceId q, TraceId k, TraceId v, TraceId mask, bool is_causal,
              double scale, double dropout) {
             return self.attention(q, k, v, {mask, is_causal, scale, dropout});
           })
      .def("layer",
           [](Trace& self, const std::string& json, TraceId x,
              const std::map<std::string, TraceId>& parameters,
              const std::map<std::string, GivenWeight>& buffers) {
             return self.layer(parse_json(json, "a layer"), x, parameters, buffers);
           })
      .def("batches_worth_joining", &batches_worth_joining)
      .def("add_output", &Trace::add_output)
      .def("graph", &graph_of_trace, nb::call_guard<nb::gil_scoped_release>());
}

}  // namespace ooc::python
