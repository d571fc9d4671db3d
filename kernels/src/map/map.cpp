// ops::map: a probe of the user's function gives the results' dtypes, and the kernel's key.
#include "kernels/src/common/throw_error.hpp"
#include "kernels/src/map/mapper.hpp"

#include <kiln/kernels/fused_args.hpp>

namespace kiln {
namespace detail {
namespace {

struct MapArguments {
  const Elementwise* function = nullptr;
  std::span<const TensorOrScalar> operands{};
  /// Whether the caller has a place for only one new result.
  bool wants_one = false;
};
using MapCall = ops::Call<MapArguments>;

class UserMap {
public:
  explicit UserMap(const MapCall& call)
      : target_(call.target), function_(*call.options.function),
        operands_(call.options.operands.begin(), call.options.operands.end()),
        shape_(broadcast_shape(name, operands_)), probed_(probe(likely_lanes(call.strategy))) {}

  /// With no tensor among the operands, they may have the shape of any given output.
  [[nodiscard]] std::vector<Tensor> results(std::span<const Tensor> outputs) const {
    const bool is_open = tensors_among(operands_).empty() && !outputs.empty();
    std::vector<Tensor> results;
    for (const StorageType dtype : probed_.result_dtypes()) {
      results.push_back(Tensor::placeholder(dtype, is_open ? outputs.front().shape() : shape_));
    }
    return results;
  }

  [[nodiscard]] MapProblem problem() const {
    return {
        .operands = operands_,
        .function = [this](int lanes) { return lanes == probed_.lanes() ? probed_ : probe(lanes); },
        .function_hash = probed_.fingerprint()[0]};
  }

  static constexpr const char* name = "map";

private:
  [[nodiscard]] KeyedFunction probe(int lanes) const {
    return {function_, dtypes_of(operands_), lanes, target_};
  }

  /// The plan needs the results' dtypes. If it then chooses these lanes, one probe serves for both.
  [[nodiscard]] int likely_lanes(std::string_view strategy) const {
    std::int64_t lanes = max_lanes;
    for (const Tensor& tensor : tensors_among(operands_)) {
      lanes = std::min(lanes, static_cast<std::int64_t>(widest_access / size_of(tensor.dtype())));
    }
    const MapStrategy forced(name, strategy, std::nullopt);
    return static_cast<int>(std::min<std::int64_t>(forced.vector.value_or(lanes), max_lanes));
  }

  const Target& target_;
  const Elementwise& function_;
  std::vector<TensorOrScalar> operands_;
  Dims shape_;
  KeyedFunction probed_;
};

std::vector<Tensor> infer_map(const MapCall& call) {
  std::vector<Tensor> results = call.once<UserMap>(call).results({});
  if (call.options.wants_one && results.size() != 1) {
    throw_error(ErrorKind::InvalidArgument, "the function has {} results; call map_all",
                results.size());
  }
  return results;
}

void check_map(const MapCall& call) {
  const auto& map = call.once<UserMap>(call);
  ops::check_like_results(call.operation, map.results(call.outputs), call.outputs);
  ops::check_overlap(call.operation, tensors_among(map.problem().operands), call.outputs,
                     ops::InPlace::Allowed);
}

const ops::TypedOperation<MapArguments>& user_map() {
  static const auto& mapper = *new Mapper(UserMap::name);
  static const auto& operation = *new auto(mapper.complete<MapArguments>(
      {.name = UserMap::name,
       .summary = "any function of each element, in one kernel",
       .optional_operands = 1,
       .infer = infer_map,
       .check = check_map,
       .fusion = {.reads = true},
       .fuse =
           [](MapArguments& arguments, const FusedArgs& args) {
             if (!args.read) {
               throw_error(ErrorKind::InvalidArgument, "map needs a read");
             }
             arguments = {&*args.read, args.inputs};
           }},
      [](const MapCall& call) { return call.once<UserMap>(call).problem(); }));
  return operation;
}

} // namespace
} // namespace detail

const ops::Operation& ops::map_operation() { return detail::user_map(); }

Tensor ops::map(const Stream& stream, const Elementwise& function,
                const ListOf<TensorOrScalar>& operands, const MapOptions& options) {
  const detail::MapArguments arguments{
      .function = &function, .operands = operands.elements(), .wants_one = true};
  return detail::user_map()(stream, {}, arguments, {options.strategy}).front();
}

std::vector<Tensor> ops::map_all(const Stream& stream, const Elementwise& function,
                                 const ListOf<TensorOrScalar>& operands,
                                 const MapOptions& options) {
  return detail::user_map()(stream, {}, {&function, operands.elements()}, {options.strategy});
}

void ops::map(const Stream& stream, const Elementwise& function,
              const ListOf<TensorOrScalar>& operands, const ListOf<Tensor>& outputs,
              const MapOptions& options) {
  detail::user_map().into(stream, {}, outputs.elements(), {&function, operands.elements()},
                          {options.strategy});
}

} // namespace kiln
