# Records smooths.json. Run it in this folder.
library(mgcv)
cr <- function(formula) as.formula(gsub("\\bs\\(([^,)]+)(?![^)]*bs=)", "s(\\1, bs='cr'", formula, perl = TRUE))
case <- function(data, formula, family = "gaussian", in_r = family, theirs = formula, ...) {
  d <- read.csv(file.path("data", paste0(data, ".csv")), stringsAsFactors = TRUE)
  if (!is.null(d$subject)) d$subject <- factor(d$subject)
  control <- gam.control(epsilon = 1e-10, newton = list(conv.tol = 1e-10))
  fit <- gam(cr(theirs), in_r, d, method = "REML", control = control, ...)
  s <- summary(fit)
  new <- fit$model[1:4, ]
  p <- predict(fit, d[rownames(new), ], se.fit = TRUE)
  list(data = unbox(data), formula = unbox(formula), family = unbox(family),
       rows = as.integer(rownames(new)) - 1, edf = s$edf, p_value = s$s.pv, params = s$p.coeff,
       bse = s$se[seq_along(s$p.coeff)], deviance = unbox(fit$deviance), scale = unbox(fit$sig2),
       df_resid = unbox(fit$df.residual), link = p$fit, std_error = p$se.fit)
}
unbox <- jsonlite::unbox
cases <- list(
  missing_rows = case("airquality", "log(ozone) ~ s(wind) + s(temp, k=6)"),
  tensor = case("airquality", "log(ozone) ~ te(wind, temp, k=c(4, 5))"),
  nested = case("airquality", "log(ozone) ~ s(wind) + te(wind, temp)"),
  cyclic = case("airquality", "temp ~ wind + s(solar, bs='cc', k=8) + s(month, k=5)"),
  period = case("airquality", "temp ~ s(month, bs='cc', k=6, period=c(0, 12))",
                theirs = "temp ~ s(month, bs='cc', k=6)", knots = list(month = c(0, 12))),
  by_number = case("airquality", "log(ozone) ~ s(temp, by=wind, k=5)"),
  by_factor = case("mroz", "lfp ~ wc + s(lwg, by=wc, k=5)", "binomial"),
  by_ordered = case("mroz", "lfp ~ wc + s(age) + s(age, by=ordered(wc), k=5)", "binomial"),
  no_intercept = case("prestige", "prestige ~ 0 + education + s(income)"),
  straight = case("birthwt", "low ~ smoke + s(lwt) + s(age)", "binomial"),
  gamma = case("prestige", "income ~ s(education) + s(women)", "gamma", Gamma()),
  quasi = case("ornstein", "interlocks ~ nation + s(assets, k=6)", "quasipoisson"),
  theta = case("ornstein", "interlocks ~ nation + s(assets, k=6)", "negative_binomial", nb()),
  random = case("epil", "y ~ trt + s(base, k=5) + (1 | subject)", "poisson",
                theirs = "y ~ trt + s(base, k=5) + s(subject, bs='re')")
)
jsonlite::write_json(cases, "smooths.json", digits = I(8), pretty = TRUE)
