// The descriptors of cuDNN's graph API, as far as one convolution needs them.
#pragma once

#include "tests/stand_in/convolution.h"

namespace ooc::stand_in {

/// What a finalized convolution operation says.
struct GraphConvolution {
  Problem problem;
  std::array<std::int64_t, 3> ids{}, alignments{};  ///< Of x, w and y.
  float alpha = 1;
  float beta = 0;
};

struct BackendDescriptor {
  using Attribute = cudnnBackendAttributeName_t;

  /// These throw Misuse if the attribute is not set.
  [[nodiscard]] const std::vector<std::int64_t>& list(Attribute attribute) const;
  [[nodiscard]] std::int64_t number(Attribute attribute) const { return list(attribute).front(); }
  [[nodiscard]] const BackendDescriptor& part(Attribute attribute) const;

  cudnnBackendDescriptorType_t type{};
  bool is_finalized = false;
  std::map<Attribute, std::vector<std::int64_t>> numbers;  ///< Enumerators and addresses too.
  std::map<Attribute, float> factors;
  std::map<Attribute, std::shared_ptr<const BackendDescriptor>> parts;  ///< Copies.
  /// The real cuDNN's descriptor, for the types that need no card. It checks their attributes.
  std::shared_ptr<void> twin;

  // From an operation on, each descriptor inherits these from the one that it is built on.
  std::optional<GraphConvolution> convolution;
  int card = 0;
  int engine = 0;
};

/// Reads an operation descriptor. Throws Misuse.
GraphConvolution read_operation(const BackendDescriptor& operation);

}  // namespace ooc::stand_in
