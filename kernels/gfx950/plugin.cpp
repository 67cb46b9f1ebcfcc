// The gfx950 kernels' declarations.
#include "kernels/common/catalogue.hpp"

namespace ulpgate::kernels::gfx950 {
namespace {

void add_kernels(Catalogue& /*catalogue*/) {}

}  // namespace
}  // namespace ulpgate::kernels::gfx950

const ulpgate_kernel* ulpgate_kernels(size_t index) {
  static const ulpgate::kernels::Catalogue catalogue("gfx950", ulpgate::kernels::gfx950::add_kernels);
  return catalogue.find(index);
}
