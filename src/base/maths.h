/* Elementary functions built from IEEE operations alone, so that they give the same bits on every
 * machine; the C library's do not. Nothing that reaches a logit or a sampled token may use those.
 * (sqrt, fma, floor and the like are exact by definition, and fine.) Accurate to about 1e-15. */
#pragma once

double cria_exp(double x);
double cria_log(double x);
double cria_pow(double base, double exponent);            /* base > 0 */
void cria_sincos(double x, double *sine, double *cosine); /* |x| < 1e9 */
