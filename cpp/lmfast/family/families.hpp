// Every family, by name.
#pragma once

#include "lmfast/family/family.hpp"

namespace lmfast {

struct FamilyKind {
  std::string_view name;
  std::unique_ptr<Family> (*make)(const Observations& data, const Weights& weights);
  simd::Packet (*inverse_link)(simd::Packet score);  // null if a row has several scores
};

// Throws InvalidInput for an unknown name.
const FamilyKind& find_family(std::string_view name);

}  // namespace lmfast
