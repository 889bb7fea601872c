#include "lmfast/family/family.hpp"

#include "lmfast/family/binomial.hpp"
#include "lmfast/family/gaussian.hpp"
#include "lmfast/family/poisson.hpp"
#include "lmfast/family/softmax.hpp"

namespace lmfast {
namespace {

template <class F>
std::shared_ptr<const Family> make(const Observations& data, const Weights& weights) {
  return std::make_shared<F>(F::read(data, weights));
}

constexpr std::array kFamilies{
    FamilyKind{"gaussian", make<Gaussian>, Gaussian::inverse_link},
    FamilyKind{"binomial", make<Binomial>, Binomial::inverse_link},
    FamilyKind{"softmax", make<Softmax>, nullptr},
    FamilyKind{"poisson", make<Poisson>, Poisson::inverse_link},
};

}  // namespace

const FamilyKind& find_family(std::string_view name) {
  const auto* found = std::ranges::find(kFamilies, name, &FamilyKind::name);
  if (found == kFamilies.end()) throw InvalidInput("there is no family " + std::string(name));
  return *found;
}

}  // namespace lmfast
