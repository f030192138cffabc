"""What R, statsmodels and scikit-learn call things, and what to write here instead.

They are listed by where they are typed. Case and punctuation do not count.
"""

ZEROS = (
    "zeros are modelled by family=glmfit.ZeroInflated(counts) or glmfit.Hurdle(counts), with "
    "counts such as 'poisson' or 'negative_binomial'"
)

PEER_SPELLINGS = {
    "glmfit": {
        "GLM ols lm glmer lmer gam feglm": "every model is glm(formula, data, family)",
        "probit": "use logit(formula, data, link='probit')",
        "poisson glm.nb negativebinomial mnlogit": "use glm(formula, data, family)",
        "glmnet": "use path(), or glm() with penalty=",
    },
    "A fit": {
        "fit": "glm() returns the fit itself, so leave out .fit()",
        "fit_regularized": "pass penalty=glmfit.ElasticNet(alpha, l1_ratio) to glm()",
        "coef coefs coefficients intercept": "use params",
        "se std_errors": "use bse",
        "vcov": "use cov_params()",
        "confint": "use conf_int()",
        "logLik": "use llf",
        "AIC BIC": "use aic and bic",
        "fitted fitted_values mu": "use fittedvalues",
        "resid residuals": "use resid_deviance, resid_pearson or resid_response",
        "predict_proba": "use predict()",
        "get_prediction": "use predictions()",
        "get_margeff avg_slopes margins": "use marginal_effects()",
        "emmeans avg_predictions": "use marginal_means()",
        "get_influence hatvalues cooks_distance": "use augment() and dfbeta()",
        "get_robustcov_results": "use update(cov_type=...)",
        "exog design_matrix": "use model_matrix()",
        "f_test linearHypothesis": "use wald_test()",
        "wald_test_terms": "use drop1() or anova(type=2)",
        "prsquared rsquared": "use pseudo_rsquared()",
        "summary2": "use summary() or tidy()",
        "dispersion": "use scale",
        "SE.theta": "use theta_std_error",
        "hazard_ratios risk_ratios": "use ratios()",
        "score": "use evaluate()",
        "ranef": "use random_effects()",
        "VarCorr cov_re vcomp": "use variance_components()",
        "fixef fe_params": "use params, or fixed_effects() for absorbed effects",
        "icc": "use intraclass_correlation()",
        "edf s.table": "use smooths()",
    },
    "argument": {
        "var_weights sample_weight": "use weights=",
        "cov_kwds cluster clusters": "use cov_type='cluster' and groups=",
        "vcov robust": "use cov_type=",
        "na_action": "use missing=",
        "start_params": "use start=",
        "maxiter max_iter tol control": "set it on the solver, as in solver=glmfit.IRLS(...)",
        "alpha l1_ratio L1_wt C": "use penalty=glmfit.ElasticNet(alpha, l1_ratio)",
        "fit_intercept": "write - 1 in the formula for no intercept",
        "contrasts": "write C(x, Sum) or the like in the formula",
        "REML": "use method='REML' or method='ML'",
        "nAGQ": "the nodes are chosen for you, and method='Laplace' is nAGQ=1",
        "random re_formula vc_formula": "write random effects in the formula, as y ~ x + (1 | g)",
        "ziformula exog_infl": "write 'y ~ x; zero ~ z', with family=glmfit.ZeroInflated(counts)",
        "dispformula exog_precision": "write 'y ~ x; dispersion ~ z', or theta or precision, "
        "whichever the family has",
        "fixef": "write absorbed effects in the formula, as y ~ x | g",
    },
    "predict()": {
        "type which linear": "use kind=",
        "newdata exog": "use data=",
        "re.form": "use random_effects=False to leave the random effects out",
        "allow.new.levels": "a new group needs no argument; for a factor, use unseen=",
        "se.fit interval level": "use predictions(), where alpha is 1 less the level",
    },
    "marginal_means()": {
        "type": "means are on the response's scale; for the link's, use predictions()",
        "newdata": "use data=",
        "specs": "use variables=",
        "atexog": "use at=",
        "level conf_level": "use alpha=, which is 1 less the level",
    },
    "Survey()": {
        "ids id psu": "use clusters=",
        "fpc": "use population=",
        "probs": "use weights=, which are 1 over the probabilities",
        "nest": "clusters are always taken within strata, so leave it out",
        "data": "pass the data to glm()",
    },
    "NegativeBinomial()": {
        "alpha": "use theta=, which is 1 over statsmodels' alpha",
        "size": "use theta=",
        "link": "pass link= to glm()",
    },
    "Tweedie()": {"var_power p": "use power=", "link link_power": "pass link= to glm()"},
    "family": {
        "Gamma": "write family='gamma', and any link as link='log'",
        "Binomial Bernoulli logistic logit": "write family='binomial'",
        "probit": "write family='binomial', link='probit'",
        "Poisson": "write family='poisson'",
        "Gaussian normal": "write family='gaussian'",
        "InverseGaussian": "write family='inverse_gaussian'",
        "NegativeBinomial negbin nb nbinom2": "write family='negative_binomial' to estimate theta, "
        "or glmfit.NegativeBinomial(theta), where theta is 1 over statsmodels' alpha",
        "Tweedie": "write family='tweedie' to estimate the power, or glmfit.Tweedie(power)",
        "mnlogit multinom": "write family='multinomial'",
        "polr cumulative": "write family='ordinal'",
        "zip zinb zeroinfl zero_inflated zero_inflated_poisson zero_inflated_negative_binomial "
        "hurdle hurdle_poisson hurdle_negative_binomial truncated_poisson truncated_nbinom2": ZEROS,
        "betar betareg beta_family": "write family='beta'",
    },
    "parameter": {"zero zi hu": ZEROS + ", and with '; zero ~ z'"},
    "smooth": {
        "df fx sp spar": "the smoothness is estimated, and k= bounds it. For a fixed number of "
        "degrees of freedom, write ns(x, df=4)",
    },
    "link": {
        "1/mu^2": "write link='inverse_squared'",
        "InversePower": "write link='inverse'",
        "Cauchy": "write link='cauchit'",
    },
    "cov_type": {
        "nonrobust const iid": "write cov_type='classical'",
        "robust sandwich HC hetero": "choose from 'HC0', 'HC1', 'HC2' and 'HC3'",
    },
    "kind": {"linear lp": "write kind='link'", "mean probs": "write kind='response'"},
    "missing": {"na.omit": "write missing='drop'", "na.fail": "write missing='raise'"},
    "function": {
        "rcs cr": "a restricted cubic spline is ns(x, df), with df one less than its knots",
        "pol": "write poly(x, degree)",
        "ln": "write log(x)",
        "ti t2": "write te(x, z), which holds the main effects too",
        "cluster": "pass cov_type='cluster' and groups=",
        "i": "write factor(x), or relevel(factor(x), ref=...) to choose the reference",
    },
}
PEER_SPELLINGS["predictions()"] = PEER_SPELLINGS["predict()"]
PEER_SPELLINGS["marginal_effects()"] = PEER_SPELLINGS["marginal_means()"]
