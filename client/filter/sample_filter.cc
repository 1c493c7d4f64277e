#include "client/filter/sample_filter.h"

#include <map>

#include "client/filter/sample_names.h"
#include "common/text.h"
#include "expr/expression.h"

namespace pmud {
namespace {

// Returns a key that is equal for probes with the same fields.
std::string FieldsKeyOf(const pb::Probe& probe) {
  pb::Probe only_fields;
  *only_fields.mutable_fields() = probe.fields();
  return only_fields.SerializeAsString();
}

Result<OpRunner> CompileForProbe(std::string_view source, const Expression& filter,
                                 SampleNames& names) {
  OpBuilder ops;
  PMUD_TRY(ExpressionCompiler(source, names, ops).CompileFilter(filter));
  return OpRunner(ops.FinishForRunner());
}

}  // namespace

Result<SampleFilter> SampleFilter::Bind(std::string_view source, const pb::Header& header) {
  PMUD_ASSIGN(const Expression expression, ParseFilter(source));
  SampleFilter filter;
  filter.host_ = header.origin().host();
  std::map<std::string, std::optional<size_t>> runner_by_fields;
  std::optional<Error> first_error;
  std::vector<std::string> left_out;
  for (const pb::Probe& probe : header.probes()) {
    const auto [entry, is_new] = runner_by_fields.try_emplace(FieldsKeyOf(probe));
    std::optional<size_t>& runner = entry->second;
    if (is_new) {
      SampleNames names(header, probe);
      Result<OpRunner> compiled = CompileForProbe(source, expression, names);
      if (compiled.ok()) {
        runner = filter.runners_.size();
        filter.runners_.push_back(*std::move(compiled));
        filter.paths_.push_back(names.paths());
      } else if (!first_error) {
        first_error = compiled.error();
      }
    }
    filter.probes_.push_back({probe.function(), runner});
    if (!runner) left_out.push_back(NameOf(probe));
  }

  if (!first_error) return filter;
  if (filter.runners_.empty()) return *first_error;
  const std::string& message = first_error->message;
  filter.notice_ = fmt::format("\"{}\" matches nothing in {}: {}", source, Several(left_out),
                               message.substr(0, message.find('\n')));
  return filter;
}

bool SampleFilter::Matches(const Sample& sample) const {
  const ProbeFilter& probe = probes_[sample.probe];
  if (!probe.runner) return false;
  return runners_[*probe.runner].Passes(
      SampleInputs(sample, probe.function, host_, paths_[*probe.runner]));
}

}  // namespace pmud
