#include "lmfast/family/family.hpp"

#include "lmfast/family/binomial.hpp"
#include "lmfast/family/cloglog.hpp"
#include "lmfast/family/gamma.hpp"
#include "lmfast/family/gaussian.hpp"
#include "lmfast/family/negative_binomial.hpp"
#include "lmfast/family/poisson.hpp"
#include "lmfast/family/probit.hpp"
#include "lmfast/family/softmax.hpp"
#include "lmfast/family/tweedie.hpp"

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
    FamilyKind{"probit", make<Probit>, Probit::inverse_link},
    FamilyKind{"cloglog", make<Cloglog>, Cloglog::inverse_link},
    FamilyKind{"poisson", make<Poisson>, Poisson::inverse_link},
    FamilyKind{"negative_binomial", make<NegativeBinomial>, NegativeBinomial::inverse_link},
    FamilyKind{"gamma", make<Gamma>, Gamma::inverse_link},
    FamilyKind{"inverse_gamma", make<InverseGamma>, InverseGamma::inverse_link},
    FamilyKind{"tweedie", make<Tweedie>, Tweedie::inverse_link},
};

}  // namespace

const FamilyKind& find_family(std::string_view name) {
  const auto* found = std::ranges::find(kFamilies, name, &FamilyKind::name);
  if (found == kFamilies.end()) throw InvalidInput("there is no family " + std::string(name));
  return *found;
}

}  // namespace lmfast
