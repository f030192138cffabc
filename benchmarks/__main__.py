"""python -m benchmarks [SUITE ...] [--race NAME ...] [--only CONTENDER ...] [--write]"""

import argparse
import json

from benchmarks import (
    absorbed,
    additive,
    after_fit,
    designs,
    estimands,
    fits,
    large,
    learning,
    mixed,
    predictors,
    publish,
)
from benchmarks.harness import measure, run

SUITES = {
    "fits": fits.MAIN,
    "variations": fits.VARIATIONS,
    "after": after_fit.RACES,
    "estimands": estimands.RACES,
    "mixed": mixed.RACES,
    "additive": additive.RACES,
    "learning": learning.RACES,
    "designs": designs.RACES,
    "absorbed": absorbed.RACES,
    "predictors": predictors.RACES,
    "large": large.RACES,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", default=list(SUITES), help=", ".join(SUITES))
    parser.add_argument("--race", nargs="+")
    parser.add_argument("--only", nargs="+")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--write", action="store_true", help="update docs/performance.md")
    parser.add_argument("--child", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        race = SUITES[options.suites[0]][options.race[0]]
        print(json.dumps(measure(race, options.child, options.seed)))
        return
    for suite in options.suites:
        rows = []
        for name, race in SUITES[suite].items():
            if name in (options.race or [name]):
                chosen = [each for each in race.contenders if each in (options.only or [each])]
                results = {each: run(suite, name, each, options.seed) for each in chosen}
                rows.append(publish.Row.of(name, race.about, results))
                print(publish.progress(name, results), flush=True)
        print(publish.table(rows), end="\n\n", flush=True)
        if options.write:
            publish.write(suite, rows)


if __name__ == "__main__":
    main()
