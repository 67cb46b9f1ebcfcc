// Records and coverage as JSON. Reports and campaign logs share these forms, so fields are only ever added.
#pragma once

#include <nlohmann/json.hpp>

#include "verify/report/ledger.hpp"

namespace ulpgate {

using Json = nlohmann::ordered_json;

// Each from_json throws Json::exception or InputError if the JSON has another form.
void to_json(Json& json, const Sharpness& sharpness);
void from_json(const Json& json, Sharpness& sharpness);
void to_json(Json& json, const Record& record);
void from_json(const Json& json, Record& record);
void to_json(Json& json, const Coverage& coverage);
void from_json(const Json& json, Coverage& coverage);
void to_json(Json& json, const KernelSummary& kernel);
void from_json(const Json& json, KernelSummary& kernel);

// A string field as one printable line; empty if there is none.
std::string text_at(const Json& json, const char* key);

}  // namespace ulpgate
