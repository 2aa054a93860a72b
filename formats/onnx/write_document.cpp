#include <onnx/onnx_pb.h>

#include <algorithm>
#include <set>

#include "base/float16.h"
#include "base/limits.h"
#include "formats/onnx/document.h"
#include "formats/onnx/skeleton.h"

namespace ooc::onnx_import {
namespace {

/// Readers want shapes and other small constants in the model itself.
constexpr Bytes kLeastExternal = kKiB;
/// Readers that map the data file want each tensor to start on a page.
constexpr Bytes kDataAlignment = 4 * kKiB;

struct Entry {
  const Tensor* tensor = nullptr;
  std::string header;  ///< All of the initializer's field but its raw elements.
  Bytes bytes = 0;     ///< Of those.
  std::optional<Bytes> external_offset;

  [[nodiscard]] Bytes bytes_in_model() const {
    return header.size() + (external_offset ? 0 : bytes);
  }
};

Bytes raw_bytes(const Tensor& tensor) {
  if (tensor.file) return tensor.bytes;
  return tensor.type == Type::float32 ? tensor.listed.size() * element_bytes(tensor.stored_type)
                                      : 0;
}

Entry make_entry(const Tensor& tensor, onnx::TensorProto proto, const std::string& data_name,
                 std::optional<Bytes> external_offset) {
  Entry entry{&tensor, {}, raw_bytes(tensor), external_offset};
  proto.set_name(tensor.name);
  proto.clear_external_data();
  proto.clear_data_location();
  if (tensor.type == Type::float32) {
    proto.clear_float_data();
    proto.clear_int32_data();
  }
  if (external_offset) {
    proto.set_data_location(onnx::TensorProto::EXTERNAL);
    const auto note = [&](const char* key, const std::string& value) {
      onnx::StringStringEntryProto* pair = proto.add_external_data();
      pair->set_key(key);
      pair->set_value(value);
    };
    note("location", data_name);
    note("offset", std::to_string(*external_offset));
    note("length", std::to_string(entry.bytes));
  }
  entry.header = proto.SerializeAsString();
  if (!external_offset && entry.bytes > 0) {
    entry.header += field_header(onnx::TensorProto::kRawDataFieldNumber, entry.bytes);
  }
  entry.header.insert(
      0, field_header(onnx::GraphProto::kInitializerFieldNumber, entry.bytes_in_model()));
  return entry;
}

std::vector<Entry> list_entries(const Document& document, const onnx::GraphProto& graph,
                                const std::string& data_name) {
  Bytes total = document.skeleton.size();
  for (const auto& named : document.initializers)
    total += raw_bytes(*named.second) + kLeastExternal;
  const bool splits = document.has_external_data || total >= limits::kOnnxBytes;
  std::vector<Entry> entries;
  entries.reserve(document.initializers.size());
  Bytes end = 0;
  for (const auto& named : document.initializers) {
    const Tensor& tensor = *named.second;
    std::optional<Bytes> offset;
    if (splits && raw_bytes(tensor) >= kLeastExternal) {
      offset = align_up(end, kDataAlignment);
      end = *offset + raw_bytes(tensor);
    }
    entries.push_back(make_entry(tensor, graph.initializer(tensor.position), data_name, offset));
  }
  return entries;
}

void write_elements(const Entry& entry, const platform::File& file, Bytes offset,
                    const ModelFile::Weights& weights) {
  const Tensor& tensor = *entry.tensor;
  const Transfer sink = [&](std::int64_t first, std::span<float> values) {
    if (tensor.stored_type == Type::float32)
      return file.write(offset + first * sizeof(float), std::as_bytes(values));
    std::vector<std::uint16_t> halves(values.size());
    std::ranges::transform(values, halves.begin(), [&](float value) {
      return tensor.stored_type == Type::float16 ? Float16(value).bits : BFloat16(value).bits;
    });
    file.write(offset + first * sizeof(std::uint16_t), std::as_bytes(std::span(halves)));
  };
  if (entry.bytes == 0 || weights(tensor.name, sink)) return;
  if (!tensor.file) {
    std::vector<float> values(tensor.listed.size());
    tensor.read(0, values);
    return sink(0, values);
  }
  std::vector<std::byte> buffer(std::min(entry.bytes, 256 * kKiB));
  for (Bytes done = 0; done < entry.bytes; done += buffer.size()) {
    const std::span part =
        std::span(buffer).first(std::min<Bytes>(buffer.size(), entry.bytes - done));
    tensor.file->read(tensor.offset + done, part);
    file.write(offset + done, part);
  }
}

std::string name_of_mean(const Node& node) { return node.outputs.front() + ":mean of the mask"; }

onnx::NodeProto constant_node(const std::string& name, double value) {
  onnx::NodeProto proto;
  proto.set_op_type("Constant");
  proto.add_output(name);
  onnx::AttributeProto& attribute = *proto.add_attribute();
  attribute.set_name("value");
  attribute.set_type(onnx::AttributeProto::TENSOR);
  attribute.mutable_t()->set_data_type(onnx::TensorProto::FLOAT);
  attribute.mutable_t()->add_float_data(static_cast<float>(value));
  return proto;
}

/// Nothing reads the outputs that only training has, or the import would have failed.
void leave_training(onnx::NodeProto& proto, const Node& node, const RandomInput* chance) {
  if (proto.op_type() == "BatchNormalization") {
    proto.mutable_output()->DeleteSubrange(1, proto.output_size() - 1);
    for (onnx::AttributeProto& attribute : *proto.mutable_attribute()) {
      if (attribute.name() == "training_mode") attribute.set_i(0);
    }
  }
  if (chance == nullptr) return;
  if (proto.op_type() == "Dropout") {
    proto.mutable_input()->RemoveLast();
    proto.set_doc_string(std::string(kDropsInTraining));
  } else {
    proto.mutable_input()->DeleteSubrange(proto.input(0) == chance->name ? 0 : 1, 1);
    if (chance->mean != 1) proto.add_input(name_of_mean(node));
    proto.set_op_type(chance->mean == 1 ? "Identity" : "Mul");
    proto.set_doc_string(std::string(kMaskedInTraining) + chance->name);
  }
}

/// The document may have dropped nodes, and given others copies of their initializers.
void take_nodes(const Document& document, const RandomInputs& random, onnx::GraphProto& graph) {
  google::protobuf::RepeatedPtrField<onnx::NodeProto> nodes;
  std::set<std::string> written;
  for (const Node& node : document.nodes) {
    const auto found = random.find(node.position);
    const RandomInput* const chance = found == random.end() ? nullptr : &found->second;
    if (chance != nullptr && chance->mean != 1 && !written.contains(name_of_mean(node))) {
      *nodes.Add() = constant_node(name_of_mean(node), chance->mean);
    }
    onnx::NodeProto& proto = *nodes.Add() = graph.node(node.position);
    proto.mutable_input()->Assign(node.inputs.begin(), node.inputs.end());
    leave_training(proto, node, chance);
    written.insert(node.outputs.front());
  }
  graph.mutable_node()->Swap(&nodes);
}

}  // namespace

void write_document(const Document& document, const RandomInputs& random,
                    const std::filesystem::path& path, const ModelFile::Weights& weights) {
  constexpr std::int64_t kFirstWithUnlistedInitializers = 4;
  onnx::ModelProto model;
  static_cast<void>(model.ParseFromString(document.skeleton));  // It has been parsed before.
  model.set_ir_version(std::max<std::int64_t>(model.ir_version(), kFirstWithUnlistedInitializers));
  const std::unique_ptr<onnx::GraphProto> graph(model.release_graph());
  const std::filesystem::path data_path = std::filesystem::path(path) += ".data";
  const std::vector<Entry> entries = list_entries(document, *graph, data_path.filename());
  take_nodes(document, random, *graph);
  graph->clear_initializer();

  platform::ReplacementFile output(path);
  std::optional<platform::ReplacementFile> data;
  Bytes end = 0;
  const auto append = [&](const std::string& bytes) {
    output.file().write(end, std::as_bytes(std::span(bytes)));
    end += bytes.size();
  };
  Bytes graph_bytes = graph->ByteSizeLong();
  for (const Entry& entry : entries) graph_bytes += entry.bytes_in_model();
  append(model.SerializeAsString());
  append(field_header(onnx::ModelProto::kGraphFieldNumber, graph_bytes));
  append(graph->SerializeAsString());
  for (const Entry& entry : entries) {
    append(entry.header);
    if (entry.external_offset) {
      if (!data) data.emplace(data_path);
      write_elements(entry, data->file(), *entry.external_offset, weights);
    } else {
      write_elements(entry, output.file(), end, weights);
      end += entry.bytes;
    }
  }
  if (data) data->commit();
  output.commit();
}

}  // namespace ooc::onnx_import
