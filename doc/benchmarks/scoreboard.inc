.. Written by `python -m benchmarks.scoreboard`.

.. rubric:: Pixels

============  =================  ====================  ======  ======  ================  ==========  ===  =========
data          task               estimator             ours    peer    strongest peer    result      s    s, peer
============  =================  ====================  ======  ======  ================  ==========  ===  =========
fashion10k †  clusters           DDCLClusterer         0.619   0.606   UMAP + mixture    ahead       1.6  2.3
fashion10k †  10 labels a class  KernelVICRegEmbedder  0.712   0.698   the columns       ahead       1.8  0.0
fashion10k †  accuracy           DeepLDATransformer    0.783   0.825   SVC               **behind**  1.4  2.1
fashion10k    accuracy           CRVarProClassifier    0.817   0.825   SVC               level       2.4  2.1
fashion10k    accuracy           PMHRobustClassifier   0.812   0.825   SVC               **behind**  1.9  2.1
============  =================  ====================  ======  ======  ================  ==========  ===  =========

.. rubric:: Embeddings

========  =================  ====================  ======  ======  ================  ==========  ===  =========
data      task               estimator             ours    peer    strongest peer    result      s    s, peer
========  =================  ====================  ======  ======  ================  ==========  ===  =========
agnews †  clusters           DDCLClusterer         0.795   0.826   PCA + KMeans      **behind**  1.2  0.1
agnews †  10 labels a class  KernelVICRegEmbedder  0.801   0.837   UMAP              **behind**  1.9  1.8
agnews †  accuracy           DeepLDATransformer    0.867   0.873   SVC               level       0.6  1.2
agnews    accuracy           CRVarProClassifier    0.873   0.873   SVC               level       1.5  1.2
agnews †  accuracy           PMHRobustClassifier   0.863   0.873   SVC               level       1.7  1.2
========  =================  ====================  ======  ======  ================  ==========  ===  =========

.. rubric:: Word counts

================  =================  ====================  ======  ======  ================  ========  ===  =========
data              task               estimator             ours    peer    strongest peer    result    s    s, peer
================  =================  ====================  ======  ======  ================  ========  ===  =========
agnews, TF-IDF †  clusters           DDCLClusterer         0.591   0.510   UMAP + KMeans     ahead     1.1  1.9
agnews, TF-IDF †  10 labels a class  KernelVICRegEmbedder  0.632   0.616   UMAP              ahead     1.8  1.9
agnews, TF-IDF †  accuracy           DeepLDATransformer    0.841   0.834   SVC               level     3.4  3.8
agnews, TF-IDF †  accuracy           CRVarProClassifier    0.835   0.834   SVC               level     2.7  3.8
agnews, TF-IDF    accuracy           PMHRobustClassifier   0.832   0.834   SVC               level     1.4  3.8
================  =================  ====================  ======  ======  ================  ========  ===  =========

.. rubric:: Cells

=================  =================  ====================  ======  ======  ================  ==========  ===  =========
data               task               estimator             ours    peer    strongest peer    result      s    s, peer
=================  =================  ====================  ======  ======  ================  ==========  ===  =========
pbmc_3protocols †  clusters           DDCLClusterer         0.620   0.596   KMeans            ahead       1.1  0.1
pbmc_3protocols †  10 labels a class  KernelVICRegEmbedder  0.904   0.901   PCA               level       1.0  0.0
pbmc_3protocols †  accuracy           DeepLDATransformer    0.938   0.947   LDA               level       0.7  0.1
pbmc_3protocols    accuracy           CRVarProClassifier    0.951   0.947   LDA               level       1.1  0.1
pbmc_3protocols †  accuracy           PMHRobustClassifier   0.935   0.947   LDA               **behind**  1.6  0.1
=================  =================  ====================  ======  ======  ================  ==========  ===  =========

.. rubric:: Tables

==========  =================  ====================  ======  ======  =================  ==========  ===  =========
data        task               estimator             ours    peer    strongest peer     result      s    s, peer
==========  =================  ====================  ======  ======  =================  ==========  ===  =========
satimage †  clusters           DDCLClusterer         0.679   0.744   UMAP + KMeans      **behind**  0.9  1.7
satimage †  10 labels a class  KernelVICRegEmbedder  0.824   0.833   UMAP               level       1.0  1.6
satimage †  accuracy           DeepLDATransformer    0.832   0.902   ExtraTrees         **behind**  0.2  0.1
satimage    accuracy           CRVarProClassifier    0.904   0.902   ExtraTrees         level       1.2  0.1
satimage †  accuracy           PMHRobustClassifier   0.914   0.902   ExtraTrees         ahead       2.6  0.1
concrete    R²                 CRVarProRegressor     0.934   0.918   gradient boosting  ahead       0.3  0.1
concrete †  R²                 PMHRobustRegressor    0.927   0.918   gradient boosting  level       3.7  0.1
==========  =================  ====================  ======  ======  =================  ==========  ===  =========

.. rubric:: Spectra

==================  =================  ====================  ======  ======  ================  ==========  ===  =========
data                task               estimator             ours    peer    strongest peer    result      s    s, peer
==================  =================  ====================  ======  ======  ================  ==========  ===  =========
cassava, year †     clusters           DDCLClusterer         0.639   0.694   UMAP + KMeans     **behind**  0.4  0.2
cassava, year †     10 labels a class  KernelVICRegEmbedder  0.806   0.774   the columns       ahead       0.2  0.0
cassava, year †     accuracy           DeepLDATransformer    0.984   0.988   ridge             level       0.6  0.0
cassava, year       accuracy           CRVarProClassifier    0.984   0.988   ridge             level       0.6  0.0
cassava, year       accuracy           PMHRobustClassifier   0.960   0.988   ridge             **behind**  2.4  0.0
cassava, pigment    R²                 CRVarProRegressor     0.936   0.909   ridge             ahead       0.6  0.0
cassava, pigment †  R²                 PMHRobustRegressor    0.934   0.909   ridge             ahead       4.0  0.0
==================  =================  ====================  ======  ======  ================  ==========  ===  =========
