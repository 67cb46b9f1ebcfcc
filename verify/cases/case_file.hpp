// Case files: a case's parameters, inputs and `expected.*` tensors in one safetensors file.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "verify/cases/case.hpp"

namespace ulpgate {

struct CaseFile {
  Case stored;
  Tensors expected;           // without the prefix
  std::optional<double> tol;  // of `compare=approx`; for holding a model against the file, never for kernels
};

// Throws InputError, which names the file.
CaseFile read_case_file(const std::filesystem::path& path);

// Writes the inputs and every output of the model. `note` is kept under the metadata key `note`.
void write_case_file(const std::filesystem::path& path, const Case& subject, const std::string& note = {});

// A command line's CASE: a file if it names one, else a line.
Case load_case(const std::string& argument);

// The outputs of a kernel that ran elsewhere, checked against the case's names, dtypes and shapes.
Tensors read_outputs(const std::filesystem::path& path, const Case& subject);

// Gives each its format and shape. Throws InputError if one is unknown, of the wrong shape, or missing.
void require_outputs(Tensors& outputs, const Case& subject);

}  // namespace ulpgate
