// ops::map: a probe of the user's function gives the results' dtypes, and the kernel's key.
#include "ir/src/fail.hpp"
#include "kernels/src/elementwise/mapper.hpp"
#include "kernels/src/elementwise/output_checks.hpp"

#include <kiln/kernels/map.hpp>

namespace kiln {
namespace detail {
namespace {

class UserMap {
public:
  UserMap(const Stream& stream, const Elementwise& function,
          std::span<const TensorOrScalar> operands, std::string_view strategy)
      : stream_(stream), function_(function), operands_(operands), strategy_(strategy),
        dtypes_(dtypes_of(operands)), shape_(broadcast_shape(name, operands)),
        probed_(probe(likely_lanes())) {}

  [[nodiscard]] std::size_t result_count() const { return probed_.result_dtypes().size(); }

  [[nodiscard]] std::vector<Tensor> run_into_new() const {
    std::vector<Tensor> outputs;
    for (const StorageType dtype : probed_.result_dtypes()) {
      outputs.push_back(stream_.empty(dtype, shape_));
    }
    run(outputs);
    return outputs;
  }

  void run_into(std::span<const Tensor> outputs) const {
    const bool has_tensor = std::ranges::any_of(
        operands_, [](const auto& operand) { return std::holds_alternative<Tensor>(operand); });
    check_elementwise_outputs(name, operands_, outputs, probed_.result_dtypes(),
                              has_tensor || outputs.empty() ? shape_ : outputs.front().shape());
    run(outputs);
  }

private:
  static constexpr const char* name = "map";

  [[nodiscard]] KeyedFunction probe(int lanes) const {
    return {function_, dtypes_, lanes, stream_.device().target()};
  }

  /// The plan needs the results' dtypes. If it then chooses these lanes, one probe serves for both.
  [[nodiscard]] int likely_lanes() const {
    std::int64_t lanes = max_lanes;
    for (const TensorOrScalar& operand : operands_) {
      if (const auto* tensor = std::get_if<Tensor>(&operand)) {
        lanes =
            std::min(lanes, static_cast<std::int64_t>(widest_access / size_of(tensor->dtype())));
      }
    }
    const MapStrategy forced(name, strategy_, std::nullopt);
    return static_cast<int>(std::min<std::int64_t>(forced.vector.value_or(lanes), max_lanes));
  }

  void run(std::span<const Tensor> outputs) const {
    static const auto& mapper = *new Mapper(name);
    mapper.run(
        stream_,
        {.operation = name,
         .operands = operands_,
         .outputs = outputs,
         .function = [&](int lanes) { return lanes == probed_.lanes() ? probed_ : probe(lanes); },
         .function_hash = probed_.fingerprint()[0],
         .strategy = strategy_});
  }

  const Stream& stream_;
  const Elementwise& function_;
  std::span<const TensorOrScalar> operands_;
  std::string_view strategy_;
  std::vector<StorageType> dtypes_;
  Dims shape_;
  KeyedFunction probed_;
};

} // namespace
} // namespace detail

Tensor ops::map(const Stream& stream, const Elementwise& function,
                const std::vector<TensorOrScalar>& operands, const MapOptions& options) {
  const detail::UserMap call(stream, function, operands, options.strategy);
  if (call.result_count() != 1) {
    detail::fail(ErrorKind::InvalidArgument, "the function has {} results; call map_all",
                 call.result_count());
  }
  return call.run_into_new().front();
}

std::vector<Tensor> ops::map_all(const Stream& stream, const Elementwise& function,
                                 const std::vector<TensorOrScalar>& operands,
                                 const MapOptions& options) {
  return detail::UserMap(stream, function, operands, options.strategy).run_into_new();
}

void ops::map(const Stream& stream, const Elementwise& function,
              const std::vector<TensorOrScalar>& operands, const std::vector<Tensor>& outputs,
              const MapOptions& options) {
  detail::UserMap(stream, function, operands, options.strategy).run_into(outputs);
}

} // namespace kiln
