# The claims of "Which Histories Matter?" and of PFRP, and how each is checked.
#
# The tolerances of `figures` were fixed before the runs. After the first runs the rules were
# tightened and none was loosened: a win or a loss came to need the robust interval, and `gains`,
# `counts`, `periodicity` and the claims marked "added" were written with the results in view.
#
# tables:      the report's tables that show the claim. A cell that misses is marked in them.
# figures:     ours is within `relative` or `absolute` of published.csv, or within a `factor` of it.
# gains:       the gain of `method` over `baseline` ("name" or "name/variant") is within half of the
#              gain in published.csv. This and `figures` may take a `mean_over` horizon or dataset.
# outcomes:    how `method` fares against `baseline`. One outcome for all of H = 24, 48 and 96, or a
#              list of three. `better`, `worse` and `no better` give the gain's sign. `significantly
#              better`, `significantly worse` and `not significantly better` are marks by the paper's
#              bootstrap. Any win or loss is "not shown" if the robust interval holds zero.
# counts:      the number of tasks with an outcome lies `between` two bounds.
# intervals:   our 95% interval for baseline minus method is above zero and overlaps the published one.
# regimes:     the paper's rule gives the published label.
# periodicity: the fusion weight's rank correlation with the published periodicity scores is within
#              half of that in PFRP's Figure 6, on the same three or more data sets.

- says: Pattern's AnalogFutureMSE
  where: Tables 1, 8
  tables: [table_1]
  figures: {method: [pattern], metric: [analog_mse], relative: 0.001, absolute: 0.00015}
- says: Candidate Prior's AnalogFutureMSE
  where: Tables 1, 8
  tables: [table_1]
  figures: {method: [prior], metric: [analog_mse], relative: 0.001, absolute: 0.00015}
- says: Learned's AnalogFutureMSE, and its gain over Pattern
  where: Tables 1, 8
  tables: [table_1]
  figures: {method: [learned], metric: [analog_mse], relative: 0.04}
  gains: {baseline: pattern, method: learned}
- says: Shuffled Future's AnalogFutureMSE
  where: Tables 1, 8
  tables: [table_1]
  figures: {method: [shuffled], metric: [analog_mse], relative: 0.08}
- says: Learned beats Pattern on all 18 tasks
  where: Section 5.2
  tables: [main_gains, table_1]
  outcomes:
    - baseline: pattern
      method: learned
      expected: {ETTh1: better, Weather: better, Electricity: better, Traffic: better, Exchange: better, Solar: better}
- says: Where Learned beats Pattern significantly (*)
  where: Tables 1, 15
  tables: [table_15]
  outcomes:
    - baseline: pattern
      method: learned
      expected:
        ETTh1: significantly better
        Weather: significantly better
        Electricity: significantly better
        Traffic: [significantly better, not significantly better, not significantly better]
        Exchange: [significantly better, significantly better, not significantly better]
        Solar: significantly better
- says: Where Learned beats Shuffled Future significantly (†)
  where: Tables 1, 15
  tables: [table_15]
  outcomes:
    - baseline: shuffled
      method: learned
      expected:
        ETTh1: significantly better
        Weather: not significantly better
        Electricity: significantly better
        Traffic: significantly better
        Exchange: not significantly better
        Solar: significantly better
- says: Where Candidate Prior beats Pattern significantly (‡)
  where: Tables 1, 15
  tables: [table_15]
  outcomes:
    - baseline: pattern
      method: prior
      expected:
        ETTh1: not significantly better
        Weather: significantly better
        Electricity: significantly better
        Traffic: not significantly better
        Exchange: significantly better
        Solar: not significantly better
- says: On Weather and Exchange, true futures teach no more than shuffled ones
  where: Section 5.3
  tables: [main_gains]
  outcomes:
    - {baseline: shuffled, method: learned, expected: {Weather: no better, Exchange: no better}}
- says: Each data set's relevance regime
  where: Figure 2
  tables: [table_15]
  regimes:
    ETTh1: query-specific
    Weather: candidate-global
    Electricity: mixed
    Traffic: query-specific
    Exchange: candidate-global
    Solar: query-specific

- says: Pattern's RetrievalForecastMSE
  where: Table 5
  tables: [table_5]
  figures: {method: [pattern], metric: [forecast_mse], relative: 0.001, absolute: 0.00015}
- says: Learned's RetrievalForecastMSE, NDCG and OracleRecall
  where: Table 5
  tables: [table_5]
  figures: {method: [learned], metric: [forecast_mse, ndcg, oracle_recall], relative: 0.04}
- says: The spread between seeds
  where: Tables 7, 14
  tables: [table_14]
  # 95% of the ratios between two standard deviations of five draws lie within this factor.
  figures: {method: [learned, shuffled], metric: [analog_mse_seed_std, analog_mse_seed_cv_percent], factor: 3.1}

- says: SARAF-Matched's AnalogFutureMSE
  where: Tables 1, 6
  tables: [table_12]
  figures: {method: [saraf], metric: [analog_mse], relative: 0.03}
- says: The stationarity scores that set SARAF's diversity
  where: Appendix D.2
  tables: [stationarity]
  figures: {method: [saraf], metric: [stationarity], relative: 0.001, absolute: 0.00015}
- says: Learned beats SARAF-Matched significantly on all 12 tasks
  where: Table 6
  tables: [similarity_gains]
  outcomes:
    - baseline: saraf
      method: learned
      expected: {Electricity: significantly better, Traffic: significantly better, Exchange: significantly better, Solar: significantly better}
- says: The intervals for SARAF-Matched minus Learned
  where: Table 6
  tables: [table_6]
  intervals: {baseline: saraf, method: learned}
- says: Pattern+Context's AnalogFutureMSE
  where: Table 11
  tables: [table_11]
  figures: {method: [pattern_context], metric: [analog_mse], relative: 0.01}
- says: Context helps without learning, and learning helps more on 11 of 12 tasks
  where: Table 11
  tables: [similarity_gains, table_11]
  outcomes:
    - baseline: pattern
      method: pattern_context
      expected: &all_better {Electricity: better, Traffic: better, Exchange: better, Solar: better}
    - baseline: pattern_context
      method: learned
      expected: {Electricity: better, Traffic: [better, worse, better], Exchange: better, Solar: better}
- says: How many of those gains are significant  # added
  where: Appendix G.1
  tables: [similarity_gains]
  counts:
    - &count {baseline: pattern, method: pattern_context, outcome: significantly better, between: [8, 8], datasets: [Electricity, Traffic, Exchange, Solar]}
    - {<<: *count, baseline: pattern_context, method: learned}
    - {<<: *count, baseline: shuffled, method: learned, between: [9, 9]}
    - {<<: *count, baseline: shuffled, method: learned, between: [9, 9], outcome: better}
- says: The mean gains from context, from true futures, and against anchored L2  # added
  where: Table 2
  tables: [table_2]
  gains:
    - &driver {baseline: pattern, method: pattern_context, mean_over: horizon, datasets: [Electricity, Traffic, Exchange, Solar]}
    - {<<: *driver, baseline: shuffled, method: learned}
    - {<<: *driver, baseline: anchored_l2, method: learned}
  figures: {method: [anchored_l2], metric: [pool_coverage], mean_over: horizon, absolute: 0.001}
- says: Each rule's AnalogFutureMSE, averaged over the horizons  # added, with each rule's own tolerance
  where: Table 3
  tables: [table_3]
  figures:
    - &rule {method: [pattern, anchored_l2], relative: 0.001, metric: [analog_mse], mean_over: horizon, datasets: [Electricity, Traffic, Exchange, Solar]}
    - {<<: *rule, method: [raw_cosine, spectral], relative: 0.015}
    - {<<: *rule, method: [saraf], relative: 0.03}
    - {<<: *rule, method: [learned], relative: 0.04}
- says: Raw cosine's and spectral cosine's AnalogFutureMSE
  where: Table 12
  tables: [table_12]
  figures: {method: [raw_cosine, spectral], metric: [analog_mse], relative: 0.015}
- says: Learned beats raw cosine and spectral cosine on all 12 tasks
  where: Table 12
  tables: [similarity_gains]
  outcomes:
    - {baseline: raw_cosine, method: learned, expected: *all_better}
    - {baseline: spectral, method: learned, expected: *all_better}
- says: Anchored L2's AnalogFutureMSE, in the whole memory and within the pool
  where: Tables 12, 13
  tables: [table_13]
  figures: {method: [anchored_l2, anchored_l2_in_pool], metric: [analog_mse], relative: 0.001, absolute: 0.00015}
- says: The share of anchored L2's neighbours that the pool holds
  where: Table 13
  tables: [table_13]
  figures: {method: [anchored_l2], metric: [pool_coverage], absolute: 0.001}
- says: Anchored L2 beats Learned on Electricity and Exchange, and loses on Solar
  where: Appendix G.2
  tables: [similarity_gains]
  outcomes:
    - baseline: anchored_l2
      method: learned
      expected: {Electricity: significantly worse, Traffic: not significantly better, Exchange: significantly worse, Solar: significantly better}
- says: That contrast remains when L2 is held to the same pool
  where: Appendix G.3
  tables: [similarity_gains]
  outcomes:
    - baseline: anchored_l2_in_pool
      method: learned
      expected:
        Electricity: significantly worse
        Exchange: significantly worse
        Solar: [significantly better, significantly better, not significantly better]

- says: Scaling futures by their own past inflates Weather's error, even with a floor
  where: Table 16
  tables: [table_16]
  figures: {method: [pattern], variant: [cross_local, cross_floored], metric: [analog_mse], relative: 0.01}
- says: With that floor, Learned does not consistently beat Pattern or Shuffled Future on Weather  # added
  where: Appendix E.1
  tables: [mechanism_gains]
  counts:
    - &floored {baseline: pattern/cross_floored, method: learned/cross_floored, outcome: better, between: [0, 2], datasets: [Weather]}
    - {<<: *floored, baseline: shuffled/cross_floored}
- says: On Weather, same-channel pools beat cross-channel ones at H = 24 and 96 but not 48
  where: Appendix E.2
  tables: [mechanism_gains]
  outcomes:
    - {baseline: learned/cross_fixed, method: learned, expected: {Weather: [better, worse, better]}}
- says: The deconfounded reranker's AnalogFutureMSE
  where: Table 17
  tables: [table_17]
  figures: {method: [learned], variant: [deconfounded], metric: [analog_mse], relative: 0.04}
- says: The deconfounded control's AnalogFutureMSE
  where: Table 17
  tables: [table_17]
  figures: {method: [shuffled], variant: [deconfounded], metric: [analog_mse], relative: 0.08}
- says: Deconfounding keeps ETTh1's query-specific signal, but is worse than Pattern and Learned
  where: Appendix E.3
  tables: [mechanism_gains]
  outcomes:
    - {baseline: shuffled/deconfounded, method: learned/deconfounded, expected: {ETTh1: better}}
    - {baseline: pattern, method: learned/deconfounded, expected: {ETTh1: worse, Weather: worse}}
    - {baseline: learned, method: learned/deconfounded, expected: {ETTh1: worse, Weather: worse}}
- says: Prior + residual beats Pattern and its control on ETTh1, but not Learned there or the prior on Weather (the mix is our reading)
  where: Appendix E.4
  tables: [mechanism_gains]
  outcomes:
    - {baseline: pattern, method: prior_residual, expected: {ETTh1: better}}
    - {baseline: prior_residual/shuffled, method: prior_residual, expected: {ETTh1: better}}
    - {baseline: learned, method: prior_residual, expected: {ETTh1: worse}}
    - {baseline: prior, method: prior_residual, expected: {Weather: not significantly better}}
- says: Learned also beats Pattern with cross-channel pools on Electricity and Traffic
  where: Appendix H.2
  tables: [mechanism_gains]
  outcomes:
    - {baseline: pattern/cross_local, method: learned/cross_local, expected: {Electricity: better, Traffic: better}}

# The finance study. Its outcomes name their own horizons and metric.
- says: Pattern on the S&P 500, from the same stock and from all
  where: Table 9
  tables: [table_9]
  figures: {method: [pattern], variant: [same, cross], metric: [analog_mse, forecast_mse, terminal_mae], relative: 0.002}
- says: Learned's forecast errors on the S&P 500, and its gains
  where: Tables 9, 10
  tables: [table_9, table_10, finance_gains]
  figures: {method: [learned], variant: [same, cross, all_queries], metric: [forecast_mse, terminal_mae], relative: 0.01}
  gains:
    - {baseline: pattern/cross, method: learned/cross, metric: [forecast_mse]}
    - {baseline: learned/same, method: learned/cross, metric: [forecast_mse]}
- says: Learned's AnalogFutureMSE on the S&P 500
  where: Table 9
  tables: [table_9]
  figures: {method: [learned], variant: [same, cross], metric: [analog_mse], relative: 0.05}
- says: Across stocks, Learned forecasts better than Pattern
  where: Section 5.6
  tables: [finance_gains]
  outcomes:
    - {baseline: pattern/cross, method: learned/cross, metric: forecast_mse, horizons: [1, 5, 20], expected: {SP500: better}}
- says: Other stocks' histories give Learned a significant further gain
  where: Appendix F.2
  tables: [finance_gains]
  outcomes:
    - {baseline: learned/same, method: learned/cross, metric: forecast_mse, horizons: [1, 5, 20], expected: {SP500: significantly better}}
- says: The no-change forecast's error
  where: Table 10
  tables: [table_10]
  figures: {method: [zero], variant: [all_queries], metric: [forecast_mse], relative: 0.002}
- says: MLP+Local's error at H = 20
  where: Table 10
  tables: [table_10]
  figures: {method: [mlp_local], variant: [all_queries], metric: [forecast_mse], relative: 0.01}
- says: Retrieval stays behind the direct forecaster that the paper names as best
  where: Table 10
  tables: [table_10]
  outcomes:
    - {baseline: zero/all_queries, method: learned/all_queries, metric: forecast_mse, horizons: [1, 5], expected: {SP500: worse}}
    - {baseline: mlp_local/all_queries, method: learned/all_queries, metric: forecast_mse, horizons: [20], expected: {SP500: worse}}
- says: The errors after shrinkage and gating (both are our reading)
  where: Table 18
  tables: [table_10]
  figures: {method: [shrinkage, gated], variant: [all_queries], metric: [forecast_mse], relative: 0.01}
- says: The shrinkage coefficients, which rise with the horizon (our reading)  # added
  where: Table 18
  tables: [table_10]
  figures: {method: [shrinkage], variant: [all_queries], metric: [shrinkage_factor], relative: 0.5, absolute: 0.03}
- says: Shrinkage and gating both improve on the plain mean (our reading)
  where: Table 18
  tables: [table_10]
  outcomes:
    - {baseline: learned/all_queries, method: shrinkage/all_queries, metric: forecast_mse, horizons: [1, 5, 20], expected: {SP500: better}}
    - {baseline: learned/all_queries, method: gated/all_queries, metric: forecast_mse, horizons: [1, 5, 20], expected: {SP500: better}}
- says: The errors for other pool sizes and contexts
  where: Appendix K.1
  tables: [finance_ablations]
  figures:
    method: [learned]
    variant: [full_context_m50, full_context_m100, full_context_m200, full_context_m500, full_context_m1000, global_context_m500, local_context_m500]
    metric: [forecast_mse]
    relative: 0.01
  gains:
    - {baseline: learned/full_context_m50, method: learned/full_context_m500, metric: [forecast_mse]}
    - {baseline: learned/global_context_m500, method: learned/local_context_m500, metric: [forecast_mse]}
- says: The hand-crafted reranker's error on the S&P 500
  where: Appendix K.1
  tables: [finance_ablations]
  figures: {method: [handcrafted], variant: [cross], metric: [forecast_mse], relative: 0.01}
- says: A pool of 500 is not significantly better than one of 100
  where: Appendix H.1
  tables: [finance_ablations]
  outcomes:
    - {baseline: learned/cross, method: learned/local_context_m500, metric: forecast_mse, horizons: [5], expected: {SP500: not significantly better}}

# PFRP. Its figures are means of four horizons, and came from its release: `pfrp_as_released`.
- says: DLinear's and SparseTSF's errors
  where: PFRP, Table 2
  tables: [pfrp_errors]
  figures: {method: [dlinear, sparsetsf], metric: [mse, mae], relative: 0.05}
- says: DLinear's and SparseTSF's errors with PFRP, and its gains
  where: PFRP, Table 2
  tables: [pfrp_errors, pfrp_gains]
  figures: {method: [dlinear, sparsetsf], variant: [pfrp_as_released], metric: [mse, mae], relative: 0.05}
  gains:
    - {baseline: dlinear, method: dlinear/pfrp_as_released, metric: [mse]}
    - {baseline: sparsetsf, method: sparsetsf/pfrp_as_released, metric: [mse]}
- says: PatchTST's and TimesNet's errors
  where: PFRP, Table 2
  tables: [pfrp_errors]
  figures: {method: [patchtst, timesnet], metric: [mse, mae], relative: 0.05}
- says: PatchTST's and TimesNet's errors with PFRP, and its gains
  where: PFRP, Table 2
  tables: [pfrp_errors, pfrp_gains]
  figures: {method: [patchtst, timesnet], variant: [pfrp_as_released], metric: [mse, mae], relative: 0.05}
  gains:
    - {baseline: patchtst, method: patchtst/pfrp_as_released, metric: [mse]}
    - {baseline: timesnet, method: timesnet/pfrp_as_released, metric: [mse]}
- says: PFRP's average gain is 8.4% with SparseTSF, and 7.1% with DLinear  # added
  where: PFRP, text
  tables: [pfrp_headline]
  gains:
    - &headline {baseline: sparsetsf, method: sparsetsf/pfrp_as_released, metric: [mse, mae], mean_over: dataset}
    - {<<: *headline, baseline: dlinear, method: dlinear/pfrp_as_released}
- says: PFRP's smaller average gains with PatchTST and TimesNet  # added
  where: PFRP, text
  tables: [pfrp_headline]
  gains:
    - {<<: *headline, baseline: patchtst, method: patchtst/pfrp_as_released}
    - {<<: *headline, baseline: timesnet, method: timesnet/pfrp_as_released}
- says: PFRP lowers SparseTSF's MSE on all seven sets
  where: PFRP, Table 2
  tables: [pfrp_gains]
  outcomes:
    - &everywhere
      baseline: sparsetsf
      method: sparsetsf/pfrp_as_released
      metric: mse
      horizons: [mean]
      expected: {ETTh1: better, ETTh2: better, ETTm1: better, ETTm2: better, Weather: better, Electricity: better, Traffic: better}
- says: PFRP lowers DLinear's MSE on all seven sets
  where: PFRP, Table 2
  tables: [pfrp_gains]
  outcomes:
    - {<<: *everywhere, baseline: dlinear, method: dlinear/pfrp_as_released}
- says: PFRP lowers PatchTST's and TimesNet's MSE on all seven sets
  where: PFRP, Table 2
  tables: [pfrp_gains]
  outcomes:
    - {<<: *everywhere, baseline: patchtst, method: patchtst/pfrp_as_released}
    - {<<: *everywhere, baseline: timesnet, method: timesnet/pfrp_as_released}
- says: PFRP helps DLinear and SparseTSF as its text describes it, with no training window seeing its own future
  where: PFRP, Table 2
  tables: [pfrp_gains]
  outcomes:
    - {<<: *everywhere, baseline: dlinear, method: dlinear/pfrp}
    - {<<: *everywhere, baseline: sparsetsf, method: sparsetsf/pfrp}
- says: PFRP improves a frozen large model (ours is Chronos-Bolt, which the paper did not try)
  where: PFRP, text
  tables: [pfrp_gains]
  outcomes:
    - {baseline: chronos, method: chronos/pfrp_as_released, metric: mse, horizons: [96], expected: {ETTh1: better}}
- says: The ablations' errors, and what each gate gains (the variants are our reading)
  where: PFRP, Tables 3, 4
  tables: [pfrp_ablations, pfrp_ablation_gains]
  figures:
    method: [sparsetsf]
    variant:
      - pfrp_as_released_no_confidence_gate
      - pfrp_as_released_no_output_gate
      - pfrp_as_released_no_gates
      - pfrp_as_released_no_backbone
      - pfrp_as_released_by_mse
      - pfrp_as_released_by_dtw
      - pfrp_as_released_by_pearson
      - pfrp_as_released_patchtst_encoder
      - pfrp_as_released_timesnet_encoder
      - pfrp_as_released_lookback_positives
      - pfrp_as_released_forecasting_encoder
    metric: [mse]
    relative: 0.05
  gains:
    - &gate {baseline: sparsetsf/pfrp_as_released_no_confidence_gate, method: sparsetsf/pfrp_as_released, metric: [mse]}
    - {<<: *gate, baseline: sparsetsf/pfrp_as_released_no_output_gate}
- says: Each gate lowers the MSE
  where: PFRP, Tables 3, 4
  tables: [pfrp_ablation_gains]
  outcomes:
    - &ablation
      baseline: sparsetsf/pfrp_as_released_no_confidence_gate
      method: sparsetsf/pfrp_as_released
      metric: mse
      horizons: [mean]
      expected: {Electricity: better, Traffic: better}
    - {<<: *ablation, baseline: sparsetsf/pfrp_as_released_no_output_gate}
- says: Retrieving by the encoder beats MSE, DTW and Pearson
  where: PFRP, Tables 3, 4
  tables: [pfrp_ablation_gains]
  outcomes:
    - {<<: *ablation, baseline: sparsetsf/pfrp_as_released_by_mse}
    - {<<: *ablation, baseline: sparsetsf/pfrp_as_released_by_dtw}
    - {<<: *ablation, baseline: sparsetsf/pfrp_as_released_by_pearson}
- says: Positives chosen by futures beat the two other ways to train the encoder
  where: PFRP, Tables 3, 4
  tables: [pfrp_ablation_gains]
  outcomes:
    - {<<: *ablation, baseline: sparsetsf/pfrp_as_released_lookback_positives}
    - {<<: *ablation, baseline: sparsetsf/pfrp_as_released_forecasting_encoder}
- says: The bank's size K and the number of neighbours k matter, so the chosen ones beat others (the others are our choice)  # added
  where: PFRP, text
  tables: [pfrp_ablation_gains]
  outcomes:
    - {<<: *ablation, baseline: sparsetsf/pfrp_as_released_bank_size_250}
    - {<<: *ablation, baseline: sparsetsf/pfrp_as_released_bank_size_500}
    - {<<: *ablation, baseline: sparsetsf/pfrp_as_released_bank_size_2000}
    - {<<: *ablation, baseline: sparsetsf/pfrp_as_released_top_k_5}
    - {<<: *ablation, baseline: sparsetsf/pfrp_as_released_top_k_50}
    - {<<: *ablation, baseline: sparsetsf/pfrp_as_released_top_k_100}
- says: The more periodic the data, the more weight the retrieved forecast gets  # added
  where: PFRP, Figure 6
  tables: [pfrp_ranks]
  periodicity: [{method: sparsetsf/pfrp_as_released}, {method: dlinear/pfrp_as_released}]
- says: The encoder and the bank take 186 seconds to build (we take it to be on Electricity; the machines differ)  # added
  where: PFRP, text
  tables: [pfrp_build]
  figures: {method: [pfrp_encoder], metric: [build_seconds], relative: 0.5, or_less: true}
- says: PFRP adds 1.57 MiB of parameters
  where: PFRP, text
  tables: [pfrp_costs]
  figures: {method: [sparsetsf], variant: [pfrp], metric: [parameters_mib], absolute: 0.005}
