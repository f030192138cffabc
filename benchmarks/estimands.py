"""Marginal means and effects at a million rows, with standard errors. The fit is not timed."""

from benchmarks.after_fit import ours
from benchmarks.harness import Race
from benchmarks.workloads import simulate

INTERACTIONS = " + x0:f0 + x1:x2"


def workload(seed):
    w = simulate(seed, 1_000_000, 4, [3, 5])
    w.interactions = INTERACTIONS
    return w


def theirs(name, **options):
    def prepare(w):
        import marginaleffects
        import statsmodels.api as sm
        import statsmodels.formula.api as smf

        fit = smf.glm(w.formula, w.data, family=sm.families.Binomial()).fit()
        return lambda: getattr(marginaleffects, name)(fit, **options)["std_error"].max()

    return prepare


def race(our_call, their_call):
    contenders = {
        "glmfit": ours(lambda fit, w: our_call(fit)["std_error"].max()),
        "marginaleffects": their_call,
    }
    return Race("1,000,000 rows", workload, contenders)


RACES = {
    "every effect": race(lambda fit: fit.marginal_effects(), theirs("avg_slopes")),
    "a slope by group": race(
        lambda fit: fit.marginal_effects(variables="x0", by="f0"),
        theirs("avg_slopes", variables="x0", by="f0"),
    ),
    "adjusted means": race(
        lambda fit: fit.marginal_means("f0"), theirs("avg_predictions", variables="f0", by="f0")
    ),
    "risk ratios": race(
        lambda fit: fit.marginal_effects(variables="f0", comparison="ratio"),
        theirs("avg_comparisons", variables="f0", comparison="ratioavg"),
    ),
}
