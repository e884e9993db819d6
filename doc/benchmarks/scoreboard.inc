.. Written by `python -m benchmarks scoreboard`.

.. rubric:: Classes: error over the best peer's

=============  =============  ================  =============  =========
model          tables (12)    raw tables (2)    spectra (3)    seconds
=============  =============  ================  =============  =========
CR-VarPro      0.96 (1.04)    0.99 (0.99)       0.99 (1.01)    0.8
PMH            1.01 (1.12)    0.99 (0.99)       0.95 (1.08)    1.6
Deep LDA, mlp  1.00 (1.13)    0.99 (0.99)       0.93 (1.06)    2.0
Deep LDA       1.10 (1.51)    0.99 (1.00)       1.20 (1.30)    0.1
CatBoost       1.04 (1.15)    1.03 (1.05)       1.04 (1.06)    5.3
boosting       1.09 (1.23)    1.09 (1.11)       1.19 (1.24)    0.5
extra trees    1.13 (1.56)    1.05 (1.09)       1.08 (1.11)    0.3
SVM            1.12 (1.79)    1.00 (1.00)       1.00 (1.00)    0.3
linear         1.16 (1.48)    1.00 (1.01)       1.15 (1.26)    0.3
shrinkage LDA  1.19 (1.58)    1.01 (1.02)       1.18 (1.25)    <0.1
=============  =============  ================  =============  =========

.. rubric:: Numbers: error over the best peer's

===========  =============  ================  =============  =========
model        tables (10)    raw tables (2)    spectra (3)    seconds
===========  =============  ================  =============  =========
CR-VarPro    0.98 (1.09)    0.98 (1.00)       0.66 (0.97)    0.7
PMH          1.02 (1.13)    1.00 (1.01)       0.94 (0.94)    1.8
CatBoost     1.06 (1.36)    1.02 (1.05)       1.86 (2.92)    2.2
boosting     1.09 (1.37)    1.06 (1.10)       2.16 (3.26)    0.1
extra trees  1.07 (1.27)    1.09 (1.10)       1.91 (2.82)    1.1
SVM          1.10 (1.90)    1.03 (1.04)       1.18 (1.56)    0.9
linear       1.31 (4.24)    1.01 (1.03)       1.12 (1.41)    <0.1
PLS                                           1.16 (1.50)    0.1
===========  =============  ================  =============  =========

.. rubric:: Classes of wide data: error over the best peer's

=============  ========  ==========  =============  =======  =========
model          pixels    embedded    word counts    cells    seconds
=============  ========  ==========  =============  =======  =========
CR-VarPro      1.01      1.01        0.99           1.05     2.1
PMH            1.03      1.02        1.00           1.06     1.7
Deep LDA, mlp  1.03      1.02        0.97           1.10     2.1
Deep LDA       1.08      1.02        0.99           1.09     0.9
extra trees    1.08      1.44        1.21           1.32     1.7
SVM            1.00      1.00        1.00           1.00     5.0
linear         1.06      1.04        1.02           1.09     1.6
shrinkage LDA  1.27      1.08                       1.11     0.1
=============  ========  ==========  =============  =======  =========

.. rubric:: Clusters: accuracy

===========  ============  ======  =========  ==========  ================  ================
data         sets          DDCL    k-means    spectral    UMAP + k-means    UMAP + mixture
===========  ============  ======  =========  ==========  ================  ================
pixels       4, tuning     0.64    0.48       0.54        0.60              0.59
embedded     4, tuning     0.70    0.64       0.66        0.70              0.68
word counts  3, tuning     0.54    0.40       0.31        0.43              0.43
tables       14, tuning    0.65    0.61       0.60        0.65              0.64
spectra      4, tuning     0.66    0.52       0.57        0.60              0.62
pixels       2, set aside  0.88    0.72       0.73        0.78              0.91
embedded     2, set aside  0.88    0.79       0.81        0.79              0.81
word counts  1, set aside  0.37    0.29       0.30        0.32              0.30
tables       7, set aside  0.65    0.61       0.64        0.62              0.63
spectra      2, set aside  0.79    0.66       0.66        0.76              0.74
all          43            0.67    0.59       0.60        0.63              0.64
seconds                    1.3     <0.1       0.1         2.5               2.5
===========  ============  ======  =========  ==========  ================  ================

A peer is more than 0.05 ahead of DDCL on 6 of the 43 sets:
usps (0.80 against 0.93 for UMAP + mixture),
cell_segmentation (0.59 against 0.73 for spectral),
hpc_jobs (0.31 against 0.43 for spectral),
phoneme (0.58 against 0.68 for spectral),
shift_crash_years (0.55 against 0.61 for spectral),
satimage (0.74 against 0.81 for UMAP + k-means).

.. rubric:: Features: accuracy with ten labels a class

===========  ============  ===============  =========  =====  ============  ======
data         sets          Kernel VICReg    columns    PCA    kernel PCA    UMAP
===========  ============  ===============  =========  =====  ============  ======
pixels       4, tuning     0.70             0.66       0.65   0.67          0.67
embedded     4, tuning     0.83             0.81       0.80   0.80          0.71
word counts  3, tuning     0.60             0.58       0.56   0.54          0.50
tables       14, tuning    0.77             0.74       0.74   0.76          0.68
spectra      4, tuning     0.75             0.71       0.68   0.72          0.64
pixels       2, set aside  0.94             0.87       0.87   0.89          0.94
embedded     2, set aside  0.96             0.96       0.96   0.96          0.90
word counts  1, set aside  0.47             0.44       0.45   0.45          0.32
tables       7, set aside  0.74             0.73       0.74   0.72          0.65
spectra      2, set aside  0.91             0.88       0.88   0.88          0.85
all          43            0.77             0.74       0.74   0.74          0.68
seconds                    1.7              <0.1       <0.1   0.6           2.5
===========  ============  ===============  =========  =====  ============  ======

A peer is more than 0.05 ahead of Kernel VICReg on none of the 43 sets.

Measured on: AMD EPYC, 1 thread(s).
