// cuBLAS, with the product done by the reference BLAS, which is column-major too.
#include <cublas_v2.h>
#include <fmt/format.h>

#include "base/float16.h"
#include "tests/stand_in/machine.h"

// The lengths of the two strings come last.
// NOLINTNEXTLINE(readability-identifier-naming): Fortran's name.
extern "C" void sgemm_(const char*, const char*, const int*, const int*, const int*, const float*,
                       const float*, const int*, const float*, const int*, const float*, float*,
                       const int*, std::size_t, std::size_t);

namespace ooc::stand_in {
namespace {

template <class Body>
cublasStatus_t cublas_call(const char* name, CallKind kind, const Body& body) {
  return library_call(name, kind, CUBLAS_STATUS_EXECUTION_FAILED, body);
}

/// Column-major matrices that are `rows` by `columns` after `form`, each `stride` after the last.
struct BlasMatrices {
  const void* data;
  cublasOperation_t form;
  int rows, columns, leading;
  std::int64_t stride = 0;
  bool is_bf16 = false;

  [[nodiscard]] Access range(int count) const {
    const auto [height, width] =
        form == CUBLAS_OP_N ? std::pair(rows, columns) : std::pair(columns, rows);
    require(height > 0 && width > 0 && count > 0, "an empty matrix");
    require(leading >= height, "a leading dimension below the rows");
    return {data, Bytes{is_bf16 ? 2U : 4U} *
                      ((count - 1) * stride + std::int64_t{width - 1} * leading + height)};
  }
  [[nodiscard]] const char* letter() const { return form == CUBLAS_OP_N ? "N" : "T"; }
};

struct BlasSizes {
  int m, n, k, count;
  float alpha, beta;
};

std::vector<float> as_read(const std::byte* bytes, const Access& range, bool is_bf16, bool tf32) {
  std::vector<float> copy(range.bytes / (is_bf16 ? 2 : 4));
  if (is_bf16) {
    const auto* const values = reinterpret_cast<const std::uint16_t*>(bytes);
    std::transform(values, values + copy.size(), copy.begin(), from_bfloat16);
  } else {
    std::copy_n(reinterpret_cast<const float*>(bytes), copy.size(), copy.begin());
  }
  if (tf32) std::ranges::transform(copy, copy.begin(), as_tf32);
  return copy;
}

cublasStatus_t multiply(const char* name, cublasHandle_t handle, const BlasSizes& sizes,
                        const std::array<BlasMatrices, 3>& matrices) {
  return cublas_call(name, CallKind::work, [&](Machine& machine) {
    const BlasMatrices a = matrices[0];
    const BlasMatrices b = matrices[1];
    const BlasMatrices c = matrices[2];
    const Handle state = machine.cublas.at(handle);
    require(state.workspace.bytes >= 16 * kKiB, "a workspace under 16 KiB, so allocation may fail");
    std::array ranges{a.range(sizes.count), b.range(sizes.count), c.range(sizes.count),
                      state.workspace};
    ranges[2].writes = true;
    require_writes_apart(ranges);
    const bool side_by_side =
        c.stride >= c.rows &&
        (c.columns == 1 || (sizes.count - 1) * c.stride + c.rows <= c.leading);
    require(sizes.count == 1 || side_by_side || c.stride * sizeof(float) >= c.range(1).bytes,
            "results of a batch that overlap");
    if (a.is_bf16 && machine.card().architecture < 80) return CUBLAS_STATUS_NOT_SUPPORTED;
    const std::byte* const left = machine.memory.resolve(state.card, ranges[0], a.is_bf16 ? 2 : 4);
    const std::byte* const right = machine.memory.resolve(state.card, ranges[1], b.is_bf16 ? 2 : 4);
    float* const result = machine.memory.floats(state.card, ranges[2]);
    std::byte* const workspace = machine.memory.resolve(state.card, state.workspace, 256);
    if (!machine.memory.take_overhead(state.card, "sgemm")) return CUBLAS_STATUS_ALLOC_FAILED;
    const double flops = 2.0 * sizes.m * sizes.n * sizes.k * sizes.count;
    if (!machine.memory.load_kernel(
            state.card, fmt::format("{} {} {}", name, a.letter(), b.letter()), flops, ranges)) {
      return CUBLAS_STATUS_EXECUTION_FAILED;
    }
    const bool tf32 = state.allows_tf32 && machine.card().architecture >= 80;
    machine.launch(state.stream, flops / (0.7 * machine.peak_flops()), ranges, [=] {
      const std::vector<float> lefts = as_read(left, ranges[0], a.is_bf16, tf32);
      const std::vector<float> rights = as_read(right, ranges[1], b.is_bf16, tf32);
      for (int i = 0; i < sizes.count; ++i) {
        sgemm_(a.letter(), b.letter(), &sizes.m, &sizes.n, &sizes.k, &sizes.alpha,
               &lefts[i * a.stride], &a.leading, &rights[i * b.stride], &b.leading, &sizes.beta,
               result + i * c.stride, &c.leading, 1, 1);
      }
      std::fill_n(workspace, state.workspace.bytes, kPoison);
    });
    return CUBLAS_STATUS_SUCCESS;
  });
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name,readability-non-const-parameter)
extern "C" {

cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  return cublas_call(__func__, CallKind::work, [&](Machine& machine) {
    if (!machine.memory.take_overhead(Machine::current_card(), "cuBLAS"))
      return CUBLAS_STATUS_ALLOC_FAILED;
    machine.cublas.create(handle, {Machine::current_card()});
    return CUBLAS_STATUS_SUCCESS;
  });
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
  return cublas_call(__func__, CallKind::release, [&](Machine& machine) {
    machine.cublas.destroy(handle);
    return CUBLAS_STATUS_SUCCESS;
  });
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
  return cublas_call(__func__, CallKind::work, [&](Machine& machine) {
    machine.cublas.at(handle).stream = stream;
    machine.cublas.at(handle).workspace = {};
    return CUBLAS_STATUS_SUCCESS;
  });
}

cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode) {
  return cublas_call(__func__, CallKind::work, [&](Machine& machine) {
    machine.cublas.at(handle).allows_tf32 = mode == CUBLAS_TF32_TENSOR_OP_MATH;
    return CUBLAS_STATUS_SUCCESS;
  });
}

cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void* workspace, std::size_t bytes) {
  return cublas_call(__func__, CallKind::work, [&](Machine& machine) {
    machine.cublas.at(handle).workspace = {workspace, bytes, true};
    return CUBLAS_STATUS_SUCCESS;
  });
}

cublasStatus_t cublasSgemm(cublasHandle_t handle, cublasOperation_t form_a,
                           cublasOperation_t form_b, int m, int n, int k, const float* alpha,
                           const float* a, int lda, const float* b, int ldb, const float* beta,
                           float* c, int ldc) {
  return multiply(__func__, handle, {m, n, k, 1, *alpha, *beta},
                  {{{a, form_a, m, k, lda}, {b, form_b, k, n, ldb}, {c, CUBLAS_OP_N, m, n, ldc}}});
}

cublasStatus_t cublasSgemmStridedBatched(cublasHandle_t handle, cublasOperation_t form_a,
                                         cublasOperation_t form_b, int m, int n, int k,
                                         const float* alpha, const float* a, int lda,
                                         long long stride_a, const float* b, int ldb,
                                         long long stride_b, const float* beta, float* c, int ldc,
                                         long long stride_c, int count) {
  return multiply(__func__, handle, {m, n, k, count, *alpha, *beta},
                  {{{a, form_a, m, k, lda, stride_a},
                    {b, form_b, k, n, ldb, stride_b},
                    {c, CUBLAS_OP_N, m, n, ldc, stride_c}}});
}

cublasStatus_t cublasGemmStridedBatchedEx(cublasHandle_t handle, cublasOperation_t form_a,
                                          cublasOperation_t form_b, int m, int n, int k,
                                          const void* alpha, const void* a, cudaDataType type_a,
                                          int lda, long long stride_a, const void* b,
                                          cudaDataType type_b, int ldb, long long stride_b,
                                          const void* beta, void* c, cudaDataType type_c, int ldc,
                                          long long stride_c, int count, cublasComputeType_t sums,
                                          cublasGemmAlgo_t /*algorithm*/) {
  if (type_a != CUDA_R_16BF || type_b != CUDA_R_16BF || type_c != CUDA_R_32F ||
      sums != CUBLAS_COMPUTE_32F)
    return CUBLAS_STATUS_NOT_SUPPORTED;
  return multiply(
      __func__, handle,
      {m, n, k, count, *static_cast<const float*>(alpha), *static_cast<const float*>(beta)},
      {{{a, form_a, m, k, lda, stride_a, true},
        {b, form_b, k, n, ldb, stride_b, true},
        {c, CUBLAS_OP_N, m, n, ldc, stride_c}}});
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name,readability-non-const-parameter)

}  // namespace ooc::stand_in
