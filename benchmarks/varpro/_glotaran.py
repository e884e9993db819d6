"""pyglotaran's fit of A to B to C. It runs in an environment of its own.

The arguments are the data file, the step between wavelengths, and the degree of the
dispersion. It prints the rates, chi2 and the CPU seconds of three fits as JSON.
"""

import json
import sys
import time

import numpy as np
import xarray as xr
from glotaran.io import load_model, load_parameters
from glotaran.optimization.optimize import optimize
from glotaran.project import Scheme

MODEL = """
megacomplex:
  chain: {type: decay-sequential, compartments: [A, B, C], rates: [k.1, k.2, k.3]}
irf:
  pulse: {center: irf.center, width: irf.width, %s}
dataset:
  co: {megacomplex: [chain], irf: pulse}
"""
DISPERSION = (
    "type: spectral-gaussian, dispersion_center: irf.middle, "
    "center_dispersion_coefficients: [irf.d1, irf.d2]"
)
START = """
k: [5.0, 0.05, 0.02]
irf: [[center, 1.2], [width, 0.1], %s]
"""
DISPERSED = "[middle, 550, {vary: false}], [d1, 0.1], [d2, 0.01]"


def main(path, step, is_dispersed):
    data = np.load(path)
    axes = [("time", data["t_co"]), ("spectral", data["wavelength_co"][::step])]
    table = xr.DataArray(data["Y_co"][:, ::step].astype(float), axes)
    text = MODEL % (DISPERSION if is_dispersed else "type: gaussian")
    model = load_model(text, format_name="yml_str")
    start = load_parameters(START % (DISPERSED * is_dispersed), format_name="yml_str")
    seconds = []
    for _ in range(3):  # The first also compiles.
        scheme = Scheme(model, start, {"co": table.to_dataset(name="data")})
        before = time.process_time()
        result = optimize(scheme, verbose=False)
        seconds.append(time.process_time() - before)
    rates = [result.optimized_parameters.get(f"k.{j}").value for j in (1, 2, 3)]
    print(json.dumps({"rates": rates, "chi2": result.chi_square, "seconds": seconds}))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), sys.argv[3] == "True")
