.. _bench-kernel_vicreg:

Kernel VICReg
-------------

:class:`~sklearn_rep.KernelVICRegEmbedder` with its defaults. Each set is split 70 : 30
once. The features are fitted on the first part without labels, centred and divided by
one overall deviation. The probe is a logistic regression of at most 100 iterations, on
10 labels a class (five draws) or on all labels, tested on the second part. "±" is the
deviation over three seeds; a figure without it is one run. The defaults were chosen on
the first parts of these sets. Times are CPU time on one thread of an AMD EPYC, with torch
2.13.0, scikit-learn 1.9.1 and umap-learn 0.6.1.

Six data sets
~~~~~~~~~~~~~

``python -m benchmarks.kernel_vicreg tables``. PCA keeps 50 components and UMAP 10.
``KernelPCA`` keeps 256 of an RBF kernel, fitted on 3,000 rows at most. "Euclidean" is
``kernel=None`` with the best setting of the search below. Its column, the times, and the
MLP's figures in later sections are of the learned features alone, which
``hidden_layer_sizes=(256, 256)`` gives. :ref:`bench-few_labels` has text and cells.

===================  =====  =====  ===========  ======  =============  =============
10 labels a class      raw    PCA    KernelPCA    UMAP  Euclidean      ours
===================  =====  =====  ===========  ======  =============  =============
digits               0.915  0.916        0.936   0.955  0.963 ± 0.005  0.960 ± 0.001
usps                 0.828  0.828        0.849   0.928  0.915 ± 0.002  0.909 ± 0.002
mnist10k             0.762  0.760        0.795   0.902  0.889 ± 0.003  0.885 ± 0.001
fashion10k           0.700  0.696        0.687   0.679  0.699 ± 0.002  0.716 ± 0.001
pendigits            0.853  0.853        0.925   0.903  0.933 ± 0.002  0.936 ± 0.002
letter               0.616  0.616        0.629   0.446  0.656 ± 0.004  0.702 ± 0.002
mean                 0.779  0.778        0.804   0.802  0.842 ± 0.001  0.851 ± 0.001
===================  =====  =====  ===========  ======  =============  =============

============  =====  =====  ===========  ======  =============  =============
all labels      raw    PCA    KernelPCA    UMAP  Euclidean      ours
============  =====  =====  ===========  ======  =============  =============
digits        0.969  0.970        0.991   0.967  0.983 ± 0.002  0.988 ± 0.005
usps          0.925  0.936        0.959   0.937  0.961 ± 0.004  0.965 ± 0.003
mnist10k      0.891  0.904        0.955   0.920  0.958 ± 0.001  0.960 ± 0.001
fashion10k    0.800  0.809        0.837   0.726  0.818 ± 0.005  0.839 ± 0.006
pendigits     0.953  0.953        0.995   0.972  0.995 ± 0.000  0.995 ± 0.001
letter        0.773  0.774        0.957   0.546  0.945 ± 0.003  0.952 ± 0.002
mean          0.885  0.891        0.949   0.845  0.943 ± 0.000  0.950 ± 0.001
============  =====  =====  ===========  ======  =============  =============

With few labels UMAP is ahead on usps and mnist10k. With all labels ``KernelPCA`` is
level on average, and ahead on two sets.

==========  ======  ============  ===============  =======================
data        fit, s  fit / UMAP's  fit / Euclidean  UMAP's transform / ours
==========  ======  ============  ===============  =======================
digits      2.6     1.15          1.56
usps        6.3     0.64          1.54
mnist10k    6.8                   1.46             32
fashion10k  7.1     0.64          1.59             26
pendigits   7.3     0.51          1.94             43
letter      10.1    0.88          1.81             41
==========  ======  ============  ===============  =======================

An empty cell is a ratio far more in our favour than the rest, left out because UMAP
may have been compiling its code.

Images
~~~~~~

``python -m benchmarks.kernel_vicreg images``. ``encoder="cnn"`` with ``"image"`` views.
"untrained" is the same network at its random start, and "Euclidean" is ``kernel=None``
with nothing else changed. On cifar10_5k the untrained network already has most of the
gain over raw pixels.

==========  ===============  ===================  =============  ========
data        features         10 labels a class    all labels       fit, s
==========  ===============  ===================  =============  ========
mnist10k    raw pixels       0.762                0.891                 0
mnist10k    untrained        0.752                0.949                 8
mnist10k    ours             0.909 ± 0.002        0.986 ± 0.001        28
mnist10k    Euclidean        0.927 ± 0.002        0.986 ± 0.001        24
mnist10k    with neighbours  0.919                0.986                26
cifar10_5k  raw pixels       0.242                0.299                 0
cifar10_5k  untrained        0.261                0.387                 4
cifar10_5k  ours             0.296 ± 0.006        0.418 ± 0.010        22
==========  ===============  ===================  =============  ========

The same encoders, fitted on mnist10k, with the probe on fashion10k:

========================  ===================  =============
mnist10k to fashion10k    10 labels a class    all labels
========================  ===================  =============
raw pixels                0.700                0.800
untrained                 0.693                0.821
ours                      0.709 ± 0.003        0.857 ± 0.003
Euclidean                 0.715 ± 0.002        0.856 ± 0.002
with neighbours           0.710                0.854
========================  ===================  =============

.. _bench-kernel_vicreg-claims:

A kernel against Euclidean VICReg
~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~

``python -m benchmarks.kernel_vicreg search refine``. Accuracy is the mean of both probes
on mnist10k and letter, after four epochs on 4,000 rows, measured within the first part.
``search`` draws 20 settings for each loss: the same projectors, batches and learning
rates, with each loss's own weights, and for a kernel its form and bandwidth. ``refine``
tries six more for each at the default batch. The best setting is run again on three new
seeds. The ranges and the network come from earlier trials, most of them with a kernel.

==========  =================  ================
case        loss               its best setting
==========  =================  ================
``search``  a distance kernel  0.838 ± 0.003
``search``  Euclidean          0.820 ± 0.003
``refine``  Laplacian kernel   0.833 ± 0.002
``refine``  linear kernel      0.839 ± 0.002
``refine``  Euclidean          0.827 ± 0.000
==========  =================  ================

``python -m benchmarks.kernel_vicreg small_data`` fits on a few rows of usps. Neither loss
collapses, the kernel keeps fewer directions, and on so few rows neither improves on the
raw pixels.

======  =======  =========  ================  ===================
  rows    batch  loss         effective rank  10 labels a class
======  =======  =========  ================  ===================
   200       64  kernel                   76  0.822 ± 0.006
   200       64  Euclidean                85  0.830 ± 0.004
   200        4  kernel                   47  0.765 ± 0.005
   200        4  Euclidean                81  0.786 ± 0.001
  1000        8  kernel                   68  0.814 ± 0.006
  1000        8  Euclidean                99  0.825 ± 0.009
======  =======  =========  ================  ===================

The label-free score
~~~~~~~~~~~~~~~~~~~~

``python -m benchmarks.kernel_vicreg score``. Spearman's correlation between ``score`` and
the probe, over 13 good and bad settings of four epochs each, on held-out rows of the
first part. The form of the score was chosen on mnist10k and pendigits, which are left out.
It follows the probe with few labels, and is a poor guide to the one with all labels on
digits and letter. Many settings nearly tie on letter: over three seeds of the fits, its
first figure runs from 0.63 to 0.86.

==========  ===================  ============
data          10 labels a class    all labels
==========  ===================  ============
digits                    0.867         0.432
usps                      0.923         0.967
fashion10k                0.747         0.887
letter                    0.687         0.533
==========  ===================  ============

Approximations
~~~~~~~~~~~~~~

``python -m benchmarks.kernel_vicreg approximations``. The time of the loss and its
gradient at a batch of 2,048, with 128 kernel features. The probe is on mnist10k after 21
steps at that batch, with one seed, as the exact loss is so slow.

===============  =========  ==============  ===================  ============
approximation      seconds    times faster    10 labels a class    all labels
===============  =========  ==============  ===================  ============
None                 4.419           1.000                0.808         0.944
nystroem             0.030         148.961                0.805         0.943
rff                  0.019         233.134                0.799         0.936
===============  =========  ==============  ===================  ============
