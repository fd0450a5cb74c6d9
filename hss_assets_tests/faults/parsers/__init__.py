"""Each parser, with good inputs for the fuzzer to start from.

A parser's function takes a site and yields samples: (a file in it, what reads that file).
"""

from hss_assets_tests.faults.parsers import city, measurements, models, ngsi, publishing, settings

PARSERS = {
    samples.__name__: samples
    for module in (models, publishing, city, measurements, ngsi, settings)
    for samples in module.PARSERS
}
