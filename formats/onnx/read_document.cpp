#include <fmt/format.h>
#include <onnx/onnx_pb.h>

#include <algorithm>
#include <charconv>
#include <nlohmann/json.hpp>
#include <set>

#include "base/limits.h"
#include "base/text.h"
#include "formats/onnx/document.h"
#include "formats/onnx/skeleton.h"
#include "ooc/error.h"

namespace ooc::onnx_import {
namespace {

namespace fs = std::filesystem;

bool is_own_domain(const std::string& domain) { return domain.empty() || domain == "ai.onnx"; }

bool lies_in(const fs::path& path, const fs::path& folder) {
  return std::ranges::mismatch(folder, path).in1 == folder.end();
}

class DocumentReader {
 public:
  explicit DocumentReader(const fs::path& path)
      : document_{path},
        file_(std::make_shared<platform::File>(platform::File::open_to_read(path))) {}

  Document read() && {
    if (file_->size() >= limits::kOnnxBytes) {
      document_.fail(
          "it is larger than the 2 GiB that an ONNX file can be. Export it with external data.");
    }
    std::optional<Skeleton> skeleton = read_skeleton(*file_);
    onnx::ModelProto model;
    if (!skeleton || !model.ParseFromString(skeleton->model) || !model.has_graph()) {
      document_.fail(
          "this is not an ONNX file, or it is damaged or cut short. Export or copy it again.");
    }
    document_.skeleton = std::move(skeleton->model);
    document_.producer = model.producer_name();
    read_opset(model);
    const onnx::GraphProto& graph = model.graph();
    if (std::max(graph.node_size(), graph.initializer_size()) > limits::kOnnxNodes) {
      document_.fail(fmt::format("it has more than the limit of {} nodes or initializers.",
                                 limits::kOnnxNodes));
    }
    for (int position = 0; position < graph.initializer_size(); ++position) {
      add_initializer(graph.initializer(position), position, skeleton->places.at(position));
    }
    for (const onnx::ValueInfoProto& input : graph.input()) add_input(input);
    for (const onnx::NodeProto& node : graph.node()) add_node(node);
    for (const onnx::ValueInfoProto& output : graph.output()) {
      document_.outputs.push_back(known(output.name()));
    }
    if (document_.inputs.empty() || document_.outputs.empty())
      damaged("it has no input or no output");
    return std::move(document_);
  }

 private:
  [[noreturn]] void damaged(const std::string& sign) const {
    document_.fail(fmt::format("it is damaged or cut short: {}. Export or copy it again.", sign));
  }

  /// Names end up in JSON, HDF5 and messages.
  [[nodiscard]] const std::string& text(const std::string& name) const {
    try {
      static_cast<void>(nlohmann::json(name).dump());
    } catch (const nlohmann::json::exception&) {
      damaged("a name is not UTF-8");
    }
    if (std::ranges::any_of(name, [](unsigned char letter) { return letter < ' '; })) {
      damaged("a name holds a control character");
    }
    return name;
  }

  const std::string& declared(const std::string& name) {
    if (text(name).empty() || !names_.insert(name).second) {
      damaged(fmt::format("the name \"{}\" is empty or given twice", name));
    }
    return name;
  }

  [[nodiscard]] const std::string& known(const std::string& name) const {
    if (!names_.contains(text(name)))
      damaged(fmt::format("nothing before its use gives \"{}\"", name));
    return name;
  }

  void read_opset(const onnx::ModelProto& model) {
    for (const onnx::OperatorSetIdProto& set : model.opset_import()) {
      if (!is_own_domain(set.domain())) continue;
      if (set.version() < limits::kOldestOpset || set.version() > limits::kNewestOpset) {
        document_.fail(
            fmt::format("it has opset {}, but ooc reads {} to {}. Export it with one of those.",
                        set.version(), limits::kOldestOpset, limits::kNewestOpset));
      }
      document_.opset = static_cast<int>(set.version());
    }
    if (document_.opset == 0) damaged("it names no opset");
  }

  /// A link may lead to wherever the model's own file does, as in a download cache.
  std::shared_ptr<const platform::File> open_data(const std::string& tensor,
                                                  const std::string& location) {
    const fs::path folder = fs::absolute(document_.path).parent_path();
    std::error_code error;
    const fs::path path = fs::weakly_canonical(folder / text(location), error);
    const bool is_inside = lies_in(path, fs::canonical(folder)) ||
                           lies_in(path, fs::canonical(document_.path).parent_path());
    if (fs::path(location).is_absolute() || (!error && !is_inside)) {
      document_.fail(fmt::format(
          R"(the data of "{}" is said to be in "{}", which is not a path inside the model's folder. Export the model again, with its data beside it.)",
          tensor, location));
    }
    if (!fs::is_regular_file(path, error)) {
      document_.fail(fmt::format(
          R"(the data of "{}" is in the file "{}", which is missing. Copy it to the model's folder.)",
          tensor, location));
    }
    auto& file = data_files_[path];
    if (!file) file = std::make_shared<platform::File>(platform::File::open_to_read(path));
    return file;
  }

  [[nodiscard]] Bytes parse_bytes(const std::string& digits) const {
    Bytes value = 0;
    const char* end = digits.data() + digits.size();
    const auto parsed = std::from_chars(digits.data(), end, value);
    if (parsed.ec != std::errc() || parsed.ptr != end)
      damaged("an offset or a length is no number");
    return value;
  }

  void place_externally(const onnx::TensorProto& proto, Tensor& tensor) {
    std::map<std::string, std::string> entries{{"offset", "0"}};
    for (const auto& entry : proto.external_data()) entries[entry.key()] = entry.value();
    tensor.file = open_data(tensor.name, entries["location"]);
    tensor.offset = parse_bytes(entries["offset"]);
    tensor.bytes = entries.contains("length") ? parse_bytes(entries["length"])
                                              : static_cast<Bytes>(count_of(tensor.dims)) *
                                                    element_bytes(tensor.stored_type);
    const Bytes size = tensor.file->size();
    if (tensor.offset > size || tensor.bytes > size - tensor.offset) {
      document_.fail(fmt::format(
          R"(its data file "{}" ends before "{}" does. It is cut short, or from another export. Copy it again.)",
          entries["location"], tensor.name));
    }
    document_.has_external_data = true;
  }

  [[nodiscard]] Tensor describe_tensor(const onnx::TensorProto& proto) const {
    Tensor tensor{text(proto.name()), static_cast<Type>(proto.data_type()),
                  Dims(proto.dims().begin(), proto.dims().end())};
    tensor.type = as_computed(tensor.stored_type);
    double count = 1;
    for (const std::int64_t size : tensor.dims) count *= std::max(static_cast<double>(size), 1.0);
    if (tensor.dims.size() > limits::kOnnxRank || count > limits::kTensorElements ||
        std::ranges::any_of(tensor.dims, [](std::int64_t size) { return size < 0; })) {
      damaged(fmt::format("the tensor \"{}\" has an impossible shape", tensor.name));
    }
    const auto list = [&](const auto& field) {
      tensor.listed.insert(tensor.listed.end(), field.begin(), field.end());
    };
    tensor.listed = decode(tensor.stored_type, std::as_bytes(std::span(proto.raw_data())));
    list(proto.float_data());
    if (tensor.type == tensor.stored_type) {
      list(proto.int32_data());
    } else {  // Each number holds the 16 bits of one.
      const std::vector<std::uint16_t> halves(proto.int32_data().begin(), proto.int32_data().end());
      list(decode(tensor.stored_type, std::as_bytes(std::span(halves))));
    }
    list(proto.int64_data());
    list(proto.double_data());
    return tensor;
  }

  [[nodiscard]] std::shared_ptr<const Tensor> checked(Tensor tensor) const {
    const auto width = static_cast<double>(element_bytes(tensor.stored_type));
    const double held = tensor.file ? static_cast<double>(tensor.bytes) / std::max(width, 1.0)
                                    : static_cast<double>(tensor.listed.size());
    if (width > 0 && held != count_of(tensor.dims)) {
      damaged(fmt::format("the tensor \"{}\" has the shape {}, but {} values", tensor.name,
                          describe_dims(tensor.dims), held));
    }
    return std::make_shared<Tensor>(std::move(tensor));
  }

  void add_initializer(const onnx::TensorProto& proto, int position,
                       const std::optional<Skeleton::Place>& place) {
    Tensor tensor = describe_tensor(proto);
    tensor.position = position;
    if (proto.data_location() == onnx::TensorProto::EXTERNAL) {
      place_externally(proto, tensor);
    } else if (place) {
      tensor.file = file_;
      tensor.offset = place->offset;
      tensor.bytes = place->bytes;
    }
    document_.initializers[declared(proto.name())] = checked(std::move(tensor));
  }

  void add_input(const onnx::ValueInfoProto& proto) {
    if (document_.initializers.contains(proto.name())) return;  // A default, in older files.
    const onnx::TypeProto_Tensor& type = proto.type().tensor_type();
    Port port{declared(proto.name()), as_computed(static_cast<Type>(type.elem_type()))};
    for (const auto& size : type.shape().dim()) {
      port.dims.push_back(size.dim_value() > 0 ? size.dim_value() : -1);
    }
    document_.inputs.push_back(std::move(port));
  }

  [[nodiscard]] Attribute read_attribute(const onnx::AttributeProto& proto) const {
    Attribute attribute{{proto.floats().begin(), proto.floats().end()}};
    attribute.numbers.insert(attribute.numbers.end(), proto.ints().begin(), proto.ints().end());
    if (proto.type() == onnx::AttributeProto::FLOAT) attribute.numbers = {proto.f()};
    if (proto.type() == onnx::AttributeProto::INT)
      attribute.numbers = {static_cast<double>(proto.i())};
    attribute.text = proto.s();
    if (proto.t().data_location() == onnx::TensorProto::EXTERNAL) {
      document_.fail(
          "a node's attribute is external data. Save the model with convert_attribute=False.");
    }
    if (proto.has_t()) attribute.tensor = checked(describe_tensor(proto.t()));
    return attribute;
  }

  void add_node(const onnx::NodeProto& proto) {
    Node node{static_cast<int>(document_.nodes.size()), text(proto.op_type()), text(proto.name())};
    if (!is_own_domain(proto.domain()))
      node.op = fmt::format("{}.{}", text(proto.domain()), node.op);
    for (const std::string& name : proto.input())
      node.inputs.push_back(name.empty() ? name : known(name));
    for (const std::string& name : proto.output()) {
      node.outputs.push_back(name.empty() ? name : declared(name));
    }
    if (node.outputs.empty()) damaged("a node has no output");
    if (node.name.empty()) node.name = node.outputs.front();
    for (const onnx::AttributeProto& attribute : proto.attribute()) {
      node.attributes[attribute.name()] = read_attribute(attribute);
    }
    const std::string& note = proto.doc_string();
    if (node.op == "Dropout" && note == kDropsInTraining) node.attributes["training_mode"] = {{1}};
    if ((node.op == "Identity" || node.op == "Mul") && note.starts_with(kMaskedInTraining)) {
      node.op = "Mul";
      node.inputs.resize(1);
      node.inputs.push_back(known(note.substr(kMaskedInTraining.size())));
    }
    document_.nodes.push_back(std::move(node));
  }

  Document document_;
  std::shared_ptr<const platform::File> file_;
  std::map<fs::path, std::shared_ptr<const platform::File>> data_files_;
  std::set<std::string> names_;
};

}  // namespace

std::string describe(Type type) {
  const int code = static_cast<int>(type);
  return onnx::TensorProto::DataType_IsValid(code) ? onnx::TensorProto::DataType_Name(code)
                                                   : fmt::format("number {}", code);
}

void Document::fail(const std::string& message) const { throw InputError(name() + ": " + message); }

Document read_document(const fs::path& path) { return DocumentReader(path).read(); }

}  // namespace ooc::onnx_import
