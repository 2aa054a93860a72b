#include "kernels/cuda/rehearsal_room.h"

#include <bit>

#include "kernels/products.h"

namespace ooc::kernels::cuda {
namespace {

/// All that a library sees of a call, but its addresses.
std::vector<std::int64_t> signature_of(const Call& call) {
  if (const auto* op = op_cast<Convolution>(*call.op)) {
    const Sizes sizes = sizes_of(ConvolutionCall::of(*op, call), call.scratch_bytes);
    return {sizes.begin(), sizes.end()};
  }
  const Products products = Products::of(*op_cast<MatMul>(*call.op), call);
  const auto& [rows, columns, depth, a, b, c, accumulates] = products.first;
  std::vector<std::int64_t> numbers{rows,
                                    columns,
                                    depth,
                                    a.pitch,
                                    b.pitch,
                                    c.pitch,
                                    static_cast<int>(a.transposed),
                                    static_cast<int>(b.transposed),
                                    static_cast<int>(accumulates),
                                    static_cast<std::int64_t>(call.scratch_bytes)};
  for (const std::vector<Repeat>& repeats : {products.batches, products.terms}) {
    for (const auto& [count, strides] : repeats)
      numbers.insert(numbers.end(), {count, strides[0], strides[1], strides[2]});
  }
  return numbers;
}

}  // namespace

std::optional<Call> RehearsalRoom::place(const Call& call, cudaStream_t stream) {
  constexpr Bytes kModulus = 256;      // What cudaMalloc aligns to.
  constexpr std::size_t kScratch = 3;  // After the operands.
  std::vector<std::int64_t> signature = signature_of(call);
  std::array<Bytes, kScratch + 1> offsets{};
  Bytes end = 0;
  for (std::size_t i = 0; i <= kScratch; ++i) {
    const void* const address =
        i == kScratch ? static_cast<void*>(call.scratch) : call.operands[i].data();
    const Bytes rest = reinterpret_cast<std::uintptr_t>(address) % kModulus;
    signature.push_back(std::countr_zero(rest));
    offsets[i] = align_up(end, kModulus) + rest;
    end = offsets[i] + (i == kScratch ? call.scratch_bytes : call.operands[i].extent_bytes());
  }
  if (!seen_.insert(std::move(signature)).second) return {};

  if (end > bytes_) {
    memory_.reset();  // First, so that the two are never held at once.
    memory_ = try_allocate(end);
    was_denied_ = !memory_;
    bytes_ = was_denied_ ? 0 : end;
    if (was_denied_) throw RunError("the card has no room to try out a library call");
  }
  auto* const first = static_cast<std::byte*>(memory_.get());
  OOC_CUDA(cudaMemsetAsync, first, 0, offsets[kScratch], stream);
  Call placed = call;
  for (std::size_t i = 0; i < kScratch; ++i)
    placed.operands[i] = call.operands[i].moved_to(reinterpret_cast<float*>(first + offsets[i]));
  placed.scratch = first + offsets[kScratch];
  return placed;
}

}  // namespace ooc::kernels::cuda
