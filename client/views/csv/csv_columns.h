// The columns that the tables of samples and of totals have in common.
#pragma once

#include <string>
#include <vector>

#include "client/views/csv/csv_line.h"
#include "client/views/parts/measures.h"
#include "client/views/why/why_subject.h"

namespace pmud {

// Returns the line of headings. `before` and `after` are those of pmud's own columns, and the
// captured values' stand between them. A value with the name of another column gets "args.".
std::string HeadingLine(const std::vector<std::string>& before,
                        const std::vector<std::string>& values,
                        const std::vector<std::string>& after);

// The probes' overhead, the time on and off a CPU, the counters and their ratios.
void AddMeasureHeadings(const pb::Header& header, const std::vector<Ratio>& ratios,
                        std::vector<std::string>& headings);
// `call` is one call, or the total of several. `returned` is how many of them returned.
void AddMeasureCells(const pb::Header& header, const std::vector<Ratio>& ratios, const Call& call,
                     uint64_t returned, const CounterValues& counters, CsvLine& line);

// Where the time went, in a trace with --why. The cells are empty if `why` is null or not known.
void AddWhyHeadings(std::vector<std::string>& headings);
void AddWhyCells(const Why* why, const WhySubject& subject, CsvLine& line);

}  // namespace pmud
