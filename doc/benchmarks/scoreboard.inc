.. Written by `python -m benchmarks.scoreboard`.

.. rubric:: Pixels

============  =================  ====================  ======  ======  ================  ==========  ===  =========
data          task               estimator             ours    peer    strongest peer    result      s    s, peer
============  =================  ====================  ======  ======  ================  ==========  ===  =========
fashion10k †  clusters           DDCLClusterer         0.607   0.616   UMAP + mixture    level       1.4  2.4
fashion10k †  10 labels a class  KernelVICRegEmbedder  0.710   0.698   the columns       ahead       1.9  0.0
fashion10k †  accuracy           DeepLDATransformer    0.783   0.825   SVC               **behind**  1.5  2.6
fashion10k    accuracy           CRVarProClassifier    0.817   0.825   SVC               level       2.0  2.6
fashion10k    accuracy           PMHRobustClassifier   0.812   0.825   SVC               **behind**  1.8  2.6
============  =================  ====================  ======  ======  ================  ==========  ===  =========

.. rubric:: Embeddings

========  =================  ====================  ======  ======  ================  ==========  ===  =========
data      task               estimator             ours    peer    strongest peer    result      s    s, peer
========  =================  ====================  ======  ======  ================  ==========  ===  =========
agnews †  clusters           DDCLClusterer         0.827   0.826   PCA + KMeans      level       1.2  0.1
agnews †  10 labels a class  KernelVICRegEmbedder  0.802   0.836   UMAP              **behind**  2.4  2.3
agnews †  accuracy           DeepLDATransformer    0.867   0.873   SVC               level       0.9  1.8
agnews    accuracy           CRVarProClassifier    0.873   0.873   SVC               level       1.3  1.8
agnews †  accuracy           PMHRobustClassifier   0.863   0.873   SVC               level       1.6  1.8
========  =================  ====================  ======  ======  ================  ==========  ===  =========

.. rubric:: Word counts

================  =================  ====================  ======  ======  ================  ==========  ===  =========
data              task               estimator             ours    peer    strongest peer    result      s    s, peer
================  =================  ====================  ======  ======  ================  ==========  ===  =========
agnews, TF-IDF †  clusters           DDCLClusterer         0.463   0.512   UMAP + mixture    **behind**  1.5  2.8
agnews, TF-IDF †  10 labels a class  KernelVICRegEmbedder  0.636   0.624   UMAP              ahead       3.6  2.7
agnews, TF-IDF †  accuracy           DeepLDATransformer    0.841   0.834   SVC               level       5.7  4.3
agnews, TF-IDF †  accuracy           CRVarProClassifier    0.835   0.834   SVC               level       2.7  4.3
agnews, TF-IDF    accuracy           PMHRobustClassifier   0.833   0.834   SVC               level       3.4  4.3
================  =================  ====================  ======  ======  ================  ==========  ===  =========

.. rubric:: Cells

=================  =================  ====================  ======  ======  ================  ==========  ===  =========
data               task               estimator             ours    peer    strongest peer    result      s    s, peer
=================  =================  ====================  ======  ======  ================  ==========  ===  =========
pbmc_3protocols †  clusters           DDCLClusterer         0.593   0.596   KMeans            level       1.2  0.2
pbmc_3protocols †  10 labels a class  KernelVICRegEmbedder  0.903   0.901   PCA               level       1.5  0.1
pbmc_3protocols †  accuracy           DeepLDATransformer    0.938   0.947   LDA               level       1.1  0.1
pbmc_3protocols    accuracy           CRVarProClassifier    0.951   0.947   LDA               level       1.2  0.1
pbmc_3protocols †  accuracy           PMHRobustClassifier   0.935   0.947   LDA               **behind**  1.7  0.1
=================  =================  ====================  ======  ======  ================  ==========  ===  =========

.. rubric:: Tables

==========  =================  ====================  ======  ======  =================  ==========  ===  =========
data        task               estimator             ours    peer    strongest peer     result      s    s, peer
==========  =================  ====================  ======  ======  =================  ==========  ===  =========
satimage †  clusters           DDCLClusterer         0.696   0.776   UMAP + mixture     **behind**  0.8  2.2
satimage    10 labels a class  KernelVICRegEmbedder  0.821   0.833   UMAP               **behind**  1.4  2.2
satimage †  accuracy           DeepLDATransformer    0.832   0.902   ExtraTrees         **behind**  0.3  0.2
satimage    accuracy           CRVarProClassifier    0.904   0.902   ExtraTrees         level       1.2  0.2
satimage †  accuracy           PMHRobustClassifier   0.913   0.902   ExtraTrees         ahead       3.1  0.2
concrete    R²                 CRVarProRegressor     0.934   0.918   gradient boosting  ahead       0.4  0.1
concrete †  R²                 PMHRobustRegressor    0.923   0.918   gradient boosting  level       5.8  0.1
==========  =================  ====================  ======  ======  =================  ==========  ===  =========

.. rubric:: Spectra

==================  =================  ====================  ======  ======  ================  ==========  ===  =========
data                task               estimator             ours    peer    strongest peer    result      s    s, peer
==================  =================  ====================  ======  ======  ================  ==========  ===  =========
cassava, year       clusters           DDCLClusterer         0.614   0.687   UMAP + KMeans     **behind**  0.3  0.3
cassava, year       10 labels a class  KernelVICRegEmbedder  0.743   0.773   the columns       **behind**  0.3  0.0
cassava, year †     accuracy           DeepLDATransformer    0.984   0.988   ridge             level       1.0  0.0
cassava, year       accuracy           CRVarProClassifier    0.984   0.988   ridge             level       0.8  0.0
cassava, year       accuracy           PMHRobustClassifier   0.960   0.988   ridge             **behind**  3.0  0.0
cassava, pigment    R²                 CRVarProRegressor     0.936   0.909   ridge             ahead       0.8  0.0
cassava, pigment †  R²                 PMHRobustRegressor    0.934   0.909   ridge             ahead       5.1  0.0
==================  =================  ====================  ======  ======  ================  ==========  ===  =========
