.. _bench-deep_lda:

Deep LDA
--------

:class:`~sklearn_rep.DeepLDATransformer` with its defaults. Seconds are CPU time on one
thread of an AMD EPYC, with torch 2.13.0 and scikit-learn 1.9.1. The defaults were chosen
on these data sets, with other splits and other draws, so expect a little less elsewhere.

Gene expression
~~~~~~~~~~~~~~~

``python -m benchmarks.deep_lda genes``. Accuracy over five folds, twice, with scaling
and selection inside the folds. The sets have 62 to 171 rows and 2,000 to 7,129 genes.
"genes" is the median number used, and "seconds" the mean of one fit.

=====================  =======  ==========  ==========  ==========  ========  ======  ==========  =======  =========
model                    colon    leukemia    prostate    lymphoma    tox171    mean    log loss    genes    seconds
=====================  =======  ==========  ==========  ==========  ========  ======  ==========  =======  =========
ours, default            0.847       0.971       0.931       0.969     0.974   0.939       0.262      799      0.746
ours, 50 genes           0.815       0.950       0.912       0.911     0.915   0.901       0.342       50      0.832
ours, identity           0.847       0.979       0.927       0.964     0.974   0.938       0.255     5748      0.219
LDA                      0.799       0.897       0.892       0.881     0.728   0.839       0.479     5748      0.063
shrinkage LDA            0.840       0.971       0.931       0.959     0.982   0.937       2.155     5748      0.037
F-test, shrinkage LDA    0.838       0.958       0.927       0.849     0.778   0.870       1.007       50      0.028
L1 logistic              0.776       0.957       0.927       0.885     0.950   0.899       0.381       36      0.129
L2 logistic              0.833       0.972       0.922       0.927     0.965   0.924       0.289     5748      0.074
=====================  =======  ==========  ==========  ==========  ========  ======  ==========  =======  =========

The F-test keeps 50 genes, and both logistic regressions have ``C=1``. "shrinkage LDA" is
scikit-learn's ``shrinkage="auto"`` model, computed in low-rank form to save time; the
script checks that the two agree.

The default matches shrinkage LDA's accuracy with a seventh of the genes, and its
probabilities are far better. With 50 genes the gain over the F-test comes from the two sets
with more than two classes: on the three others the F-test is ahead. L1 logistic regression
is as accurate with fewer genes, and faster. One sample more or less is 0.016 on colon,
so differences of 0.01 say little.

Short lists from tall tables
~~~~~~~~~~~~~~~~~~~~~~~~~~~~

``python -m benchmarks.deep_lda tables``. Accuracy over five shuffled folds. The small
leads depend on the split: on unshuffled folds of digits the F-test is ahead.

======================  ======  =======================
data                      ours    F-test, shrinkage LDA
======================  ======  =======================
breast cancer, 5 of 30   0.956                    0.939
digits, 12 of 64         0.873                    0.863
satimage, 5 of 36        0.809                    0.798
usps, 20 of 256          0.850                    0.672
======================  ======  =======================

Planted features
~~~~~~~~~~~~~~~~

``python -m benchmarks.deep_lda planted``. Ten of 2,000 features differ by 0.7 standard
deviations between two classes of 50 rows. The table gives how many of them are among the
ten selected, as a mean of ten draws. With independent noise the F-test is the better tool.

================  ======  ========
noise               ours    F-test
================  ======  ========
5 shared factors   8.700     7.000
blocks of 50       7.900     7.300
independent        6.000     6.900
================  ======  ========

Speed on wide data
~~~~~~~~~~~~~~~~~~

``python -m benchmarks.deep_lda wide``. 200 rows and 20,000 features. Our time covers
the whole path and its inner folds. Memory is the peak of the process, imports included.

========================  =========  =========  =======
model                       seconds    peak MB    ratio
========================  =========  =========  =======
ours, 50 features             4.777        623    1.000
LogisticRegressionCV, L1     14.684        571    3.074
========================  =========  =========  =======

``python -m benchmarks.deep_lda identity``. ``encoder="identity"`` on leukemia
(72 x 7,129), against ``LinearDiscriminantAnalysis(solver="eigen", shrinkage="auto")``.

=========  =================  =======
  ours, s    scikit-learn, s    ratio
=========  =================  =======
    0.269             97.914  363.352
=========  =================  =======

Deep discriminants
~~~~~~~~~~~~~~~~~~

``python -m benchmarks.deep_lda network``. Accuracy of ``encoder="mlp"``, which has
C - 1 outputs, on one split with 30% held out. The peers have their defaults and get
standardised columns. ``MLPClassifier``'s network is smaller than ours; it is faster, and
its log loss is lower.

=============  ======  ========  ===========  ==========  ======  ==========  =========
model            usps    letter    pendigits    satimage    mean    log loss    seconds
=============  ======  ========  ===========  ==========  ======  ==========  =========
ours            0.965     0.974        0.997       0.917   0.963       0.181      9.237
MLPClassifier   0.965     0.949        0.995       0.905   0.953       0.148      6.784
LDA             0.919     0.698        0.877       0.842   0.834       0.749      0.076
=============  ======  ========  ===========  ==========  ======  ==========  =========
