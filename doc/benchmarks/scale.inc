.. _bench-scale:

Speed and scale
---------------

On this machine, the time of one run varies by up to a half, so ratios near 1 mean "level".

Overheads
~~~~~~~~~

``python -m benchmarks.speed``. A step of ``PMHRobustClassifier(strength=0)`` against a bare
torch loop with fused AdamW, on two layers of 256 units and batches of 256, over 15 turns:

===========  ===========  ==============  ============
  ms a step    bare loop    median ratio  quartiles
===========  ===========  ==============  ============
      3.878        3.376           0.989  0.95 to 1.13
===========  ===========  ==============  ============

The same network for 10 epochs on 8,000 rows of mnist10k, against ``MLPClassifier``:

=======  =====  ============  ==========  =================
X            s    time ratio    accuracy    MLPClassifier's
=======  =====  ============  ==========  =================
float64  2.442         0.527       0.963              0.958
float32  1.886         0.843       0.963              0.959
=======  =====  ============  ==========  =================

One epoch on a generated 10,000 x 30,000 matrix at 0.2% density, as the best of two. The ratio
is to an ``MLPClassifier`` with the same layers and batch. ``DeepLDATransformer`` has
``encoder="mlp"``.

===================  =======  =====  =======
estimator            X            s    ratio
===================  =======  =====  =======
PMHRobustClassifier  float64  2.079    0.213
DeepLDATransformer   float64  2.503    0.207
PMHRobustClassifier  float32  1.989    0.266
DeepLDATransformer   float32  2.559    0.344
===================  =======  =====  =======

A default fit on 200 digits, and the slower of ``predict`` and ``transform`` on one row. The
ratios are to a default ``MLPClassifier``.

====================  ========  ===========  =============  ===============
estimator               fit, s    fit ratio    one row, ms    one row ratio
====================  ========  ===========  =============  ===============
DDCLClusterer            0.454        2.560          0.376            1.167
CRVarProRegressor        0.177        0.999          0.309            0.959
DeepLDATransformer       0.184        1.040          0.193            0.600
KernelVICRegEmbedder     0.580        3.276          0.355            1.100
PMHRobustClassifier      0.459        2.590          0.327            1.014
====================  ========  ===========  =============  ===============

``import sklearn_rep`` against importing torch, scikit-learn and skorch, in wall time, as the
best of five new processes:

=====  ==============  =======
    s    dependencies    ratio
=====  ==============  =======
4.751           4.977    0.955
=====  ==============  =======

Against UMAP on Fashion-MNIST
~~~~~~~~~~~~~~~~~~~~~~~~~~~~~

``python -m benchmarks.versus_umap``, with one seed. It reads Debian's
``dataset-fashion-mnist``. The recipe is the UMAP and mixture of :ref:`bench-ddcl`. DDCL's
time is over the recipe's, and Kernel VICReg's over that UMAP's alone.

======  =========  =================  ===============  ==========  ==========================
  rows    UMAP, s    DDCL time ratio    DDCL accuracy    recipe's    Kernel VICReg time ratio
======  =========  =================  ===============  ==========  ==========================
 10000     17.810              0.274            0.605       0.558                       0.539
 70000    131.245              0.141            0.651       0.618                       0.184
======  =========  =================  ===============  ==========  ==========================

A million rows
~~~~~~~~~~~~~~

``python -m benchmarks.scale million``. Default fits on a memory map of 100 float32 columns,
generated from a bent mixture of ten groups. "GB" is the peak of the whole process, the
0.4 GB of the map included. Quality is on 20,000 new rows: the adjusted Rand index for DDCL,
R² for VarPro, and otherwise accuracy, for Kernel VICReg that of a linear probe. Time hardly
grows because training is bounded; for that reason, neither does quality.

====================  =========  =======  ============  ==========  ========  ===============  =============
estimator               s, 100k    s, 1M    time ratio    GB, 100k    GB, 1M    quality, 100k    quality, 1M
====================  =========  =======  ============  ==========  ========  ===============  =============
DDCLClusterer            38.372   56.409         1.470       0.761     1.293            0.926          0.926
CRVarProRegressor        25.850   30.358         1.174       0.749     1.183            0.981          0.981
DeepLDATransformer        3.062    5.304         1.732       0.650     1.066            0.969          0.969
KernelVICRegEmbedder     37.584   58.453         1.555       0.617     1.275            0.966          0.966
PMHRobustClassifier      31.885   47.896         1.502       0.485     0.848            0.972          0.973
====================  =========  =======  ============  ==========  ========  ===============  =============

Sparse counts
~~~~~~~~~~~~~

``python -m benchmarks.scale sparse_counts``. 50,000 x 20,000 generated word counts at 1%
density, with easy classes. The fits have their defaults, except that ``DeepLDATransformer``
has ``encoder="mlp"``.

====================  =======  =====  =========
estimator                   s     GB    quality
====================  =======  =====  =========
DDCLClusterer          25.615  0.721      1.000
DeepLDATransformer     78.129  0.743      1.000
KernelVICRegEmbedder   42.301  0.684      1.000
PMHRobustClassifier   153.011  0.646      1.000
====================  =======  =====  =========

The neighbour graph
~~~~~~~~~~~~~~~~~~~

``python -m benchmarks.scale neighbors``. The recall of 10 neighbours, on 50 generated columns,
against pynndescent with its defaults and its compilation left out.

======  ========  ===============  ======  ============
  rows    recall    pynndescent's       s    time ratio
======  ========  ===============  ======  ============
100000     0.985            0.943   3.466         0.309
400000     0.978            0.921  21.749         1.964
======  ========  ===============  ======  ============

pynndescent misses more, and is faster on the larger set. The first ratio may include some
of its compilation. The package keeps its own search, which runs on the
device and needs no numba: a default fit searches at most 200,000 rows.
